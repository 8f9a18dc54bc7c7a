// Int and Index as types that check their range, and that tell the recorder of every operation.
#ifndef CONVLOOM_AUDIT_INTEGERS_HPP
#define CONVLOOM_AUDIT_INTEGERS_HPP

#include <type_traits>

#include "scopes.hpp"

namespace convloom {
namespace audit {

// A number, and a tag with what the hardware would know of it (recorder/tags.hpp). Two whole words, so that
// it is passed in registers. It is poison until it is written.
struct Scalar {
  operator long long() const;

  long long value;
  mutable unsigned long long tag;
};

// What a scalar holds until it is written. The recorder also finds the scalars in a beat by this value.
constexpr long long kBlankValue = 0x5EED0FB1A4CCE115;
constexpr unsigned long long kPoisonTag = 1 << 8;
constexpr int kBlankIndex = 0x5EED1D00;  // plus its bits

extern int multiplies;  // of the running iteration

// The recorder's side of each operation.
Scalar add(Scalar left, Scalar right), subtract(Scalar left, Scalar right), multiply(Scalar left, Scalar right);
Scalar divide(Scalar left, Scalar right), remainder(Scalar left, Scalar right);
Scalar bit_and(Scalar left, Scalar right), bit_or(Scalar left, Scalar right), bit_xor(Scalar left, Scalar right);
Scalar shift_up(Scalar left, Scalar right), shift_down(Scalar left, Scalar right);
Scalar narrow(Scalar scalar, int bits), convert(long long value, int bits), tag_literal(long long value);
int compare(Scalar& left, Scalar& right), compare(Scalar left, long long right);
long long use(Scalar scalar);
void index_overflows(long long value, int bits);

// What a quick iteration does in their place. Its results have no width or time, and poison counts as zero.
AUDIT_INLINE Scalar untimed(unsigned long long value, unsigned long long operand_tags) {
  mark_work();
  suspect(operand_tags & kPoisonTag);
  return {static_cast<long long>(value), 255};
}

AUDIT_INLINE long long use_quickly(const Scalar& scalar) {
  return untimed(scalar.tag & kPoisonTag ? 0 : scalar.value, scalar.tag).value;
}

AUDIT_INLINE long long low_part(long long value, int bits) {
  if (bits >= 64) return value;
  return static_cast<long long>(static_cast<unsigned long long>(value) << (64 - bits)) >> (64 - bits);
}

AUDIT_INLINE Scalar narrow_quickly(const Scalar& scalar, unsigned bits) {
  const unsigned long long poison = scalar.tag & kPoisonTag, width = scalar.tag & 0xFF;
  const long long kept = low_part(scalar.value, bits);
  suspect(poison ? 0 : kept ^ scalar.value);
  return {kept, poison | (width < bits ? width : bits)};
}

AUDIT_INLINE Scalar::operator long long() const {
  AUDIT_IF_QUICK(use_quickly(*this));
  return use(*this);
}

AUDIT_INLINE Scalar narrowed(const Scalar& scalar, unsigned bits) {
  AUDIT_IF_QUICK(narrow_quickly(scalar, bits));
  return narrow(scalar, bits);
}

AUDIT_INLINE Scalar from_native(long long value, unsigned bits) {
  AUDIT_IF_QUICK(narrow_quickly({value, 255}, bits));
  return convert(value, bits);
}

AUDIT_INLINE Scalar literal(long long value) {
  AUDIT_IF_QUICK({value, 255});
  return tag_literal(value);
}

AUDIT_INLINE int order_of(long long left, long long right) { return (left > right) - (left < right); }

AUDIT_INLINE int order(const Scalar& left, long long right) {
  AUDIT_IF_QUICK(order_of(use_quickly(left), right));
  return compare(left, right);
}

// On copies, so that the operands can stay in registers.
AUDIT_INLINE int order(const Scalar& left, const Scalar& right) {
  AUDIT_IF_QUICK(order_of(use_quickly(left), use_quickly(right)));
  Scalar first = left, second = right;
  const int result = compare(first, second);
  left.tag = first.tag;
  right.tag = second.tag;
  return result;
}

template <typename T>
using IfNative = std::enable_if_t<std::is_integral<T>::value || std::is_enum<T>::value>;

// The templates match a native operand exactly, and so win over C++'s own operators.
#define AUDIT_OPERATOR(sign, recorded, result)                                                     \
  AUDIT_INLINE Scalar operator sign(const Scalar& left, const Scalar& right) {                             \
    AUDIT_IF_QUICK(untimed(result, left.tag | right.tag));                                         \
    return recorded(left, right);                                                                  \
  }                                                                                                \
  template <typename T, typename = IfNative<T>>                                                    \
  AUDIT_INLINE Scalar operator sign(const Scalar& left, T right) { return left sign literal(right); }    \
  template <typename T, typename = IfNative<T>>                                                    \
  AUDIT_INLINE Scalar operator sign(T left, const Scalar& right) { return literal(left) sign right; }

#define AUDIT_COMPARISON(sign)                                                                               \
  AUDIT_INLINE bool operator sign(const Scalar& left, const Scalar& right) { return order(left, right) sign 0; }   \
  template <typename T, typename = IfNative<T>>                                                              \
  AUDIT_INLINE bool operator sign(const Scalar& left, T right) { return order(left, right + 0LL) sign 0; }       \
  template <typename T, typename = IfNative<T>>                                                              \
  AUDIT_INLINE bool operator sign(T left, const Scalar& right) { return 0 sign order(right, left + 0LL); }

AUDIT_OPERATOR(+, add, 0ull + left.value + right.value)
AUDIT_OPERATOR(-, subtract, 0ull + left.value - right.value)
AUDIT_OPERATOR(*, multiply, (++multiplies, 1ull * left.value * right.value))
AUDIT_OPERATOR(/, divide, left.value / right.value)
AUDIT_OPERATOR(%, remainder, left.value % right.value)
AUDIT_OPERATOR(&, bit_and, left.value & right.value)
AUDIT_OPERATOR(|, bit_or, left.value | right.value)
AUDIT_OPERATOR(^, bit_xor, left.value ^ right.value)
AUDIT_OPERATOR(<<, shift_up, (0ull + left.value) << (right.value & 63))
AUDIT_OPERATOR(>>, shift_down, left.value >> (right.value & 63))
AUDIT_COMPARISON(<) AUDIT_COMPARISON(<=) AUDIT_COMPARISON(>) AUDIT_COMPARISON(>=)
AUDIT_COMPARISON(==) AUDIT_COMPARISON(!=)

inline Scalar operator-(const Scalar& scalar) { return 0 - scalar; }
inline Scalar operator~(const Scalar& scalar) { return scalar ^ -1; }

template <typename T>
struct Element;
template <int Bits>
struct Unsigned;

template <int Bits>
struct Signed : Scalar {
  AUDIT_INLINE Signed() : Scalar{kBlankValue, kPoisonTag | (Bits < 255 ? Bits : 255)} {}
  AUDIT_INLINE Signed(const Scalar& scalar) : Scalar(narrowed(scalar, Bits)) {}
  template <int OtherBits, typename = std::enable_if_t<(OtherBits < Bits)>>
  AUDIT_INLINE Signed(const Signed<OtherBits>& narrower) : Scalar(narrower) {}
  AUDIT_INLINE Signed(long long native) : Scalar(from_native(native, Bits)) {}
  template <int IndexBits>
  AUDIT_INLINE Signed(const Unsigned<IndexBits>& index) : Signed(index.value + 0LL) {}
  template <int OtherBits, typename = std::enable_if_t<OtherBits != Bits>>
  Signed(const Element<Signed<OtherBits>>& element) : Signed(static_cast<const Signed<OtherBits>&>(element)) {}
};

// ap_int does not widen a shift.
template <int Bits, typename T, typename = IfNative<T>>
Signed<Bits> operator<<(const Signed<Bits>& left, T right) {
  return static_cast<const Scalar&>(left) << right;
}

template <int Bits>
struct Unsigned {
  AUDIT_INLINE Unsigned() : value(kBlankIndex + Bits) {}
  AUDIT_INLINE Unsigned(long long native) : value(native) {
    if (Bits >= 32) return;
    if (AUDIT_IS_QUICK) {
      suspect(native >> Bits % 32);
    } else if (native >> Bits % 32) {
      index_overflows(native, Bits);
    }
  }
  template <int OtherBits>
  AUDIT_INLINE Unsigned(const Unsigned<OtherBits>& other) : Unsigned(other.value + 0LL) {}
  AUDIT_INLINE Unsigned(const Scalar& scalar) : Unsigned(static_cast<long long>(scalar)) {}
  AUDIT_INLINE operator int() const { return value; }

  int value;
};

template <typename T>
struct IsNumber : std::false_type {};
template <int Bits>
struct IsNumber<Signed<Bits>> : std::true_type {};
template <int Bits>
struct IsNumber<Unsigned<Bits>> : std::true_type {};
template <typename T>
struct IsNumber<Element<T>> : std::true_type {};

template <typename T>
using IfNumber = std::enable_if_t<IsNumber<std::decay_t<T>>::value>;

#define AUDIT_ASSIGNMENT(sign)                                  \
  template <typename T, typename Right, typename = IfNumber<T>> \
  T&& operator sign##=(T&& left, const Right& right) {          \
    left = left sign right;                                     \
    return static_cast<T&&>(left);                              \
  }

AUDIT_ASSIGNMENT(+) AUDIT_ASSIGNMENT(-) AUDIT_ASSIGNMENT(*) AUDIT_ASSIGNMENT(/) AUDIT_ASSIGNMENT(%)
AUDIT_ASSIGNMENT(&) AUDIT_ASSIGNMENT(|) AUDIT_ASSIGNMENT(^) AUDIT_ASSIGNMENT(<<) AUDIT_ASSIGNMENT(>>)

#define AUDIT_STEP(sign)                        \
  template <typename T, typename = IfNumber<T>> \
  T& operator sign##sign(T& number) {           \
    return number = number sign 1;              \
  }                                             \
  template <typename T, typename = IfNumber<T>> \
  T operator sign##sign(T& number, int) {       \
    const T before = number;                    \
    number = number sign 1;                     \
    return before;                              \
  }

AUDIT_STEP(+) AUDIT_STEP(-)

}  // namespace audit
}  // namespace convloom

#endif
