// One use of each way in which Kiln and C++ pass values.
#include <kiln/tensor.hpp>

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

namespace shapes {

enum class Side { left = 3, right };
int level = 5;

struct Point {
  int x;
  float y;
};

class Shape {
public:
  virtual ~Shape() {}
  virtual int area() const = 0;
};

class Square : public Shape {
public:
  int side;
  explicit Square(int side) : side(side) {}
  int area() const override {
    return side * side;
  }
};

int area_of(const Shape &shape) {
  return shape.area();
}

std::unique_ptr<Square> owned(int side) {
  return std::make_unique<Square>(side);
}

std::shared_ptr<Square> shared(int side) {
  return std::make_shared<Square>(side);
}

Point moved(Point point, Side side) {
  return {point.x + (int)side, point.y * 2};
}

} // namespace shapes

int twice(int x) {
  return 2 * x;
}

std::string twice(const std::string &text) {
  return text + text;
}

std::map<std::string, int> counted(const std::vector<std::string> &words) {
  std::map<std::string, int> counts;
  for (auto &word : words) counts[word]++;
  return counts;
}

std::tuple<bool, double> halved(std::optional<double> x) {
  return {x.has_value(), x.value_or(1) / 2};
}

int applied(const std::function<int(int)> &f, int x = 4) {
  return f(x);
}

float summed(const float *x KILN_LEN(n), int n) {
  return n ? x[0] + summed(x + 1, n - 1) : 0;
}

kiln::Tensor doubled(const kiln::Tensor &x) {
  return x + x;
}

void thrown() {
  throw std::runtime_error("as promised");
}
