/* What reference_spec.lua calls. It goes through the C interface's own way in and out. */
#include <kiln/tensor.hpp>

using kiln::Dtype;
using kiln::Operand;
using kiln::Tensor;

static Tensor kept;
static int released;

static Tensor from(const kiln_tensor *argument) {
  return Tensor::adopt(kiln_reference_argument(argument));
}

static void give(const Tensor &result) {
  if (kiln_reference_output(result.get()) != KILN_OK) kiln::fail("%s", kiln_reference_error());
}

extern "C" {
void keep(const kiln_tensor *t) {
  kept = from(t);
}

void keep_new(int64_t count) {
  kept = Tensor::full({count}, 7);
}

void give_kept(void) {
  give(kept);
}

void add_to_kept(double value) {
  kept.copy(kept + value);
}

void formula(const kiln_tensor *a, const kiln_tensor *b) {
  give(kiln::apply("sum", {1 - from(a) * 2.0 / -from(b), 0}));
}

void views(const kiln_tensor *argument) {
  Tensor t = from(argument);
  give(t[1]);
  give(t.slice(-1, 1, 4, 2));
  give(t.transpose(0, 1));
  give(t.unsqueeze(0).expand({2, -1, -1}).permute({1, 0, 2}));
}

void try_view(const kiln_tensor *t, const int64_t *shape, int ndim) {
  Tensor view = from(t).try_view(kiln::Shape(shape, ndim));
  if (view.defined()) give(view);
}

void reach(const kiln_tensor *t, int64_t count, int64_t offset) {
  give(from(t).as_strided({count}, {1}, offset));
}

void zeros_beside(const kiln_tensor *t) {
  give(Tensor::zeros_like(from(t)));
}

double first_float(const kiln_tensor *t) {
  return *from(t).data<float>();
}

double item(const kiln_tensor *t) {
  return from(t).item<double>();
}

int element_size(const kiln_tensor *t) {
  return kiln::dispatch<kiln::Half, double>(from(t).dtype(), "element_size",
                                            [](auto zero) { return sizeof zero; });
}

void poke(const kiln_tensor *t) {
  from(t).data<float>()[0] = 9;
}

void grow(kiln_tensor *t) {
  from(t).assign(Tensor::full({2, 3}, 5));
}

void call(const char *name, const kiln_tensor *t) {
  give(kiln::apply(name, {from(t)}));
}

void make_from_table(void) {
  give(kiln::apply("kiln.tensor", {Operand::table({1, 2.5}), Dtype::Float64, kiln::Device::cpu()}));
}

int survives_error(const kiln_tensor *t) {
  try {
    from(t) + Tensor::zeros({17});
  } catch (const kiln::Error &) {
    return 1;
  }
  return 0;
}

void overrun(void) {
  Tensor made = Tensor::zeros({4});
  made.data<float>()[4] = 1;
  give(made);
}

int releases(void) {
  return released;
}

void give_owned(void) {
  static float values[] = {1, 2};
  give(Tensor::own(
      values, {2}, Dtype::Float32, {}, {}, [](void *) { released++; }, nullptr));
}

void count_rows(const kiln_tensor *t, int with_arithmetic) {
  struct Job {
    Tensor rows;
    int with_arithmetic;
  } job = {from(t), with_arithmetic};
  auto body = [](int64_t begin, int64_t end, void *user) {
    Job job = *static_cast<Job *>(user);
    for (int64_t i = begin; i < end; i++) {
      *job.rows[i].data<float>() = i + Tensor::zeros({}).item<float>();
      if (job.with_arithmetic) job.rows + 1;
    }
  };
  kiln_parallel_for(job.rows.size(0), 1, body, &job);
}
}
