// Checks each subscript of a plain array, such as a beat's lanes. The compiler's own checks will not do: they let
// a struct's last member run on, and allow a reference to the element just past the end.
#ifndef CONVLOOM_AUDIT_SUBSCRIPTS_HPP
#define CONVLOOM_AUDIT_SUBSCRIPTS_HPP

#include "arrays.hpp"

namespace convloom {
namespace audit {

// Reports the fault at this very position, whoever called its function, and gives an index that does no harm.
__attribute__((noinline, cold)) inline long long overrun(int position, int size, long long index) {
  StackFrame frame(position);
  StackFrame* const caller = frame.caller;
  frame.caller = nullptr;
  const long long harmless = descend({nullptr, 0}, size, index).offset;
  frame.caller = caller;
  return harmless;
}

// 0 for all but a plain array. An Array, a Rom and a port check their own subscripts.
template <typename T>
constexpr int kExtent = 0;
template <typename T, int Size>
constexpr int kExtent<T (&)[Size]> = Size;
template <typename T, int Size>
constexpr int kExtent<T (&&)[Size]> = Size;

template <int Size>
struct Bounds {
  AUDIT_INLINE static constexpr long long check(int position, long long index) {
    if (!__builtin_is_constant_evaluated()) {
      AUDIT_IF_QUICK(check_quickly<Size>(index));
    }
    return static_cast<unsigned long long>(index) < Size ? index : overrun(position, Size, index);
  }
};

template <>
struct Bounds<0> {
  template <typename T>
  AUDIT_INLINE static constexpr T check(int, T index) { return index; }
};

}  // namespace audit
}  // namespace convloom

#define AUDIT_INDEX(position, ...) \
  ::convloom::audit::Bounds<::convloom::audit::kExtent<decltype((__VA_ARGS__))>>::check(position, (
#define AUDIT_INDEX_END ))

#endif
