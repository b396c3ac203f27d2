/* PyTorch's AT_DISPATCH macros. Each runs a lambda in which `scalar_t` is the element type of a dtype. */
#ifndef KILN_TORCH_DISPATCH_HPP
#define KILN_TORCH_DISPATCH_HPP

#include <kiln/torch/options.hpp>

namespace kiln::aten {
inline at::ScalarType dispatched_type(caffe2::TypeMeta meta) {
  return meta.toScalarType();
}
inline at::ScalarType dispatched_type(const at::Type &type) {
  return type.scalarType();
}
} // namespace kiln::aten

/* clang-format off */
#define AT_DISPATCH_SWITCH(TYPE, NAME, ...)                                                                  \
  [&] {                                                                                                      \
    const ::at::ScalarType kiln_type = ::kiln::aten::dispatched_type(TYPE);                                  \
    switch (kiln_type) {                                                                                     \
      __VA_ARGS__                                                                                            \
    default: ::kiln::fail("\"%s\" not implemented for '%s'", NAME, ::at::toString(kiln_type));               \
    }                                                                                                        \
  }()

#define AT_PRIVATE_CASE_TYPE_USING_HINT(TYPE, ALIAS, ...)                                                    \
  case TYPE: {                                                                                               \
    using ALIAS C10_UNUSED = ::c10::impl::ScalarTypeToCPPTypeT<TYPE>;                                        \
    return __VA_ARGS__();                                                                                    \
  }
#define AT_DISPATCH_CASE(TYPE, ...) AT_PRIVATE_CASE_TYPE_USING_HINT(TYPE, scalar_t, __VA_ARGS__)

#define KILN_INTERNAL_CASES2(A, B, ...) AT_DISPATCH_CASE(A, __VA_ARGS__) AT_DISPATCH_CASE(B, __VA_ARGS__)
#define KILN_INTERNAL_CASES3(A, B, C, ...) KILN_INTERNAL_CASES2(A, B, __VA_ARGS__) AT_DISPATCH_CASE(C, __VA_ARGS__)

#define AT_DISPATCH_CASE_FLOATING_TYPES(...) KILN_INTERNAL_CASES2(::at::kDouble, ::at::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND_HALF(...) \
  AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) AT_DISPATCH_CASE(::at::kHalf, __VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) KILN_INTERNAL_CASES2(::at::kHalf, ::at::kBFloat16, __VA_ARGS__)
#define AT_DISPATCH_CASE_COMPLEX_TYPES(...) KILN_INTERNAL_CASES2(::at::kComplexDouble, ::at::kComplexFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...) \
  KILN_INTERNAL_CASES3(::at::kByte, ::at::kChar, ::at::kShort, __VA_ARGS__) \
  KILN_INTERNAL_CASES2(::at::kInt, ::at::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) \
  AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)
#define AT_DISPATCH_CASE_FLOATING_AND_COMPLEX_TYPES(...) \
  AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_COMPLEX_TYPES(__VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES_AND_COMPLEX(...) \
  AT_DISPATCH_CASE_ALL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_COMPLEX_TYPES(__VA_ARGS__)

/* A set of types, and none to three more. */
#define KILN_INTERNAL_AND0(SET, TYPE, NAME, ...) AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##SET(__VA_ARGS__))
#define KILN_INTERNAL_AND1(SET, A, TYPE, NAME, ...) \
  AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##SET(__VA_ARGS__) AT_DISPATCH_CASE(A, __VA_ARGS__))
#define KILN_INTERNAL_AND2(SET, A, B, TYPE, NAME, ...) \
  AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##SET(__VA_ARGS__) KILN_INTERNAL_CASES2(A, B, __VA_ARGS__))
#define KILN_INTERNAL_AND3(SET, A, B, C, TYPE, NAME, ...) \
  AT_DISPATCH_SWITCH(TYPE, NAME, AT_DISPATCH_CASE_##SET(__VA_ARGS__) KILN_INTERNAL_CASES3(A, B, C, __VA_ARGS__))

#define AT_DISPATCH_FLOATING_TYPES(...) KILN_INTERNAL_AND0(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) KILN_INTERNAL_AND1(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) KILN_INTERNAL_AND2(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) KILN_INTERNAL_AND3(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) KILN_INTERNAL_AND0(FLOATING_TYPES_AND_HALF, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) KILN_INTERNAL_AND0(REDUCED_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) KILN_INTERNAL_AND0(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) KILN_INTERNAL_AND1(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) KILN_INTERNAL_AND0(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) KILN_INTERNAL_AND1(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) KILN_INTERNAL_AND2(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) KILN_INTERNAL_AND3(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND_HALF(...) KILN_INTERNAL_AND1(ALL_TYPES, ::at::kHalf, __VA_ARGS__)
#define AT_DISPATCH_COMPLEX_TYPES(...) KILN_INTERNAL_AND0(COMPLEX_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES(...) KILN_INTERNAL_AND0(FLOATING_AND_COMPLEX_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND1(...) KILN_INTERNAL_AND1(FLOATING_AND_COMPLEX_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_AND_COMPLEX_TYPES_AND2(...) KILN_INTERNAL_AND2(FLOATING_AND_COMPLEX_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX(...) KILN_INTERNAL_AND0(ALL_TYPES_AND_COMPLEX, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND(...) KILN_INTERNAL_AND1(ALL_TYPES_AND_COMPLEX, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND2(...) KILN_INTERNAL_AND2(ALL_TYPES_AND_COMPLEX, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND_COMPLEX_AND3(...) KILN_INTERNAL_AND3(ALL_TYPES_AND_COMPLEX, __VA_ARGS__)

#define AT_DISPATCH_INDEX_TYPES(TYPE, NAME, ...)                                                             \
  AT_DISPATCH_SWITCH(TYPE, NAME, AT_PRIVATE_CASE_TYPE_USING_HINT(::at::kInt, index_t, __VA_ARGS__)           \
                                 AT_PRIVATE_CASE_TYPE_USING_HINT(::at::kLong, index_t, __VA_ARGS__))
/* clang-format on */

#endif
