// Classes, each of which counts its living instances.
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

static int living, destroyed;
int count_living() {
  return living;
}
int count_destroyed() {
  return destroyed;
}

struct Counted {
  Counted() {
    living++;
  }
  Counted(const Counted &) {
    living++;
  }
  ~Counted() {
    living--, destroyed++;
  }
};

struct Point {
  double x, y;
  Point(double x = 0, double y = 0) : x(x), y(y) {}
  Point operator+(const Point &other) const {
    return {x + other.x, y + other.y};
  }
  Point operator-() const {
    return {-x, -y};
  }
  bool operator==(const Point &other) const {
    return x == other.x && y == other.y;
  }
  double operator[](int i) const {
    return i ? y : x;
  }
};
inline Point operator*(double by, const Point &p) {
  return {by * p.x, by * p.y};
}
double total_x(const std::vector<Point> &points) {
  double total = 0;
  for (auto &p : points) total += p.x;
  return total;
}

struct Options {
  int size = 5;
  std::string name = "default";
};
std::string describe(const Options &options) {
  return options.name + std::to_string(options.size);
}

class Counter {
  Counted counted;
  int step;

public:
  int total = 0;
  const int start;
  std::string label;
  Point place;
  float weights[3] = {1, 2, 3};

  explicit Counter(int start, int step = 1) : step(step), total(start), start(start) {
    if (start < 0) throw std::range_error("negative");
  }
  int next() {
    return total += step;
  }
  int peek() const {
    return total;
  }
  Counter &add(int by) {
    return total += by, *this;
  }
  Counter &add(const Counter &other) {
    return add(other.total);
  }
  const Point &where() const {
    return place;
  }
  const Counter &frozen() const {
    return *this;
  }
  float *data() {
    return weights;
  }
  void during(std::function<void()> f) {
    f();
  }
  static Counter zero() {
    return Counter(0);
  }
  void undefined();
  void calls_undefined() {
    undefined();
  }
  std::vector<std::unique_ptr<Point>> owned;
  Counter(const Counter &other) : step(other.step), total(other.total), start(other.start) {}
};

namespace shapes {
struct Named {
  std::string name = "shape";
  int sides = 4;
  virtual ~Named() {}
};
struct Shape {
  Counted counted;
  virtual ~Shape() {}
  virtual double area() const = 0;
};
struct Square : virtual Named, Shape {
  double side;
  Square(double side) : side(side) {}
  double area() const override {
    return side * side;
  }
};
double area_of(const Shape &shape) {
  return shape.area();
}
bool is_null(const Shape *shape) {
  return !shape;
}
std::unique_ptr<Shape> make_unique(double side) {
  return std::unique_ptr<Shape>(new Square(side));
}
std::shared_ptr<Shape> make_shared(double side) {
  return std::make_shared<Square>(side);
}
double take(std::unique_ptr<Shape> shape, int = 0) {
  return shape ? shape->area() : -1;
}
void take_both(std::unique_ptr<Shape>, std::unique_ptr<Shape> &&) {}
double look_at(const std::unique_ptr<Shape> &shape) {
  return shape->area();
}
void reseat(std::unique_ptr<Shape> &) {}
void take_all(std::vector<std::unique_ptr<Shape>>) {}
struct Group {
  std::unique_ptr<Shape> first;
  Shape *second = nullptr;
  explicit Group(std::unique_ptr<Shape> shape) : first(std::move(shape)) {}
  void adopt(Shape *shape) {
    second = shape;
  }
  ~Group() {
    delete second;
  }
};

class Scene {
  std::vector<std::shared_ptr<Shape>> shared;
  const Shape *watched = nullptr;

public:
  void add(std::shared_ptr<Shape> shape) {
    shared.push_back(shape);
  }
  void watch(const Shape *shape) {
    watched = shape;
  }
  Shape *at(int i) {
    return shared.at(i).get();
  }
  size_t size() const {
    return shared.size();
  }
  double area() const {
    double total = watched ? watched->area() : 0;
    for (auto &shape : shared) total += shape->area();
    return total;
  }
};
} // namespace shapes

// Its destructor uses what it was given.
struct Link {
  Counted counted;
  int alive = 1;
  Link *next = nullptr;
  static inline int broken;
  void point_at(Link *other) {
    next = other;
  }
  ~Link() {
    broken += next && !next->alive;
    *static_cast<volatile int *>(&alive) = 0;
  }
};
struct Ring {
  Counted counted;
  Ring *next = nullptr;
  void point_at(Ring *other) {
    next = other;
  }
};
struct Large {
  Counted counted;
  std::vector<char> bytes = std::vector<char>(4 << 20, 1);
};

// Each holds on to something that it was given.
struct Chain {
  std::vector<const Counter *> links;
  explicit Chain(std::vector<const Counter *> links) : links(links) {}
  void append(const Counter *link) {
    links.push_back(link);
  }
  void extend(const std::vector<Counter *> &more) {
    links.insert(links.end(), more.begin(), more.end());
  }
  int total() const {
    int sum = 0;
    for (auto link : links) sum += link->total;
    return sum;
  }
};
struct Series {
  const std::vector<double> &values;
  const std::string *name;
  const int &scale;
  Series(const std::vector<double> &values, const std::string *name, const int &scale,
         std::vector<int> &sizes)
      : values(values), name(name), scale(scale) {
    sizes.push_back(values.size());
  }
  std::string last() const {
    return *name + std::to_string(int(values.back() * scale));
  }
};
struct Label {
  const std::string *text = nullptr;
  int show(const std::string &given, std::vector<int> &sizes) {
    text = &given;
    sizes.push_back(given.size());
    if (given.empty()) throw std::length_error("no text");
    return sizes.size();
  }
  const float *colour = nullptr;
  void paint(const float *given) {
    colour = given;
  }
  std::string shown() const {
    return *text;
  }
};
struct Sign {
  Label front, back;
};
struct Found {
  Counted counted;
  const Counter *counter;
  Found again() const {
    return *this;
  }
};
struct Index {
  std::vector<Counter> all{Counter(7)};
  Found find() const {
    return {{}, &all[0]};
  }
};
const Counter &of_second(const Index &, const Index &second) {
  return second.all[0];
}

struct Animal {
  int feed(int) {
    return 1;
  }
};
struct Dog : Animal {
  using Animal::feed;
  int feed(double) {
    return 2;
  }
};
struct Puppy : Dog {};
struct Cat : Animal {
  int feed(double) {
    return 3;
  }
};
int nearest(const Animal &) {
  return 1;
}
int nearest(const Dog &) {
  return 2;
}

template <class T> struct Box {
  T held;
  T get() const {
    return held;
  }
};
template struct Box<long>;
using FloatBox = Box<float>;
float unbox(FloatBox box) {
  return box.held;
}
