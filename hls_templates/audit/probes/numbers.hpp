// Int and Index as types that check their range, and that tell the recorder of every operation.
#ifndef CONVLOOM_AUDIT_NUMBERS_HPP
#define CONVLOOM_AUDIT_NUMBERS_HPP

#include <type_traits>

#include "places.hpp"

namespace convloom {
namespace audit {

// A number, and a tag with what the hardware would know of it (recorder/tags.hpp). Two whole words, so that
// it is passed in registers.
struct Cell {
  operator long long() const;

  long long value;
  mutable unsigned long long tag;
};

// What a cell holds until it is written. The recorder also finds the cells in a beat by this value.
constexpr long long kBlankValue = 0x5EED0FB1A4CCE115;
constexpr unsigned long long kPoisonTag = 1 << 8;

Cell narrowed(const Cell& cell, int bits);
Cell from_native(long long value, int bits);
Cell literal(long long value);
Cell wrapped(const Cell& cell, int bits);
int order(const Cell& left, const Cell& right);
int order(const Cell& left, long long right);
void index_overflows(long long value, int bits);

template <typename T>
using IfNative = std::enable_if_t<std::is_integral<T>::value || std::is_enum<T>::value>;

// The templates match a native operand exactly, and so win over C++'s own operators.
#define AUDIT_OPERATOR(sign)                                                                       \
  Cell operator sign(const Cell& left, const Cell& right);                                         \
  template <typename T, typename = IfNative<T>>                                                    \
  AUDIT_THIN Cell operator sign(const Cell& left, T right) { return left sign literal(right); }    \
  template <typename T, typename = IfNative<T>>                                                    \
  AUDIT_THIN Cell operator sign(T left, const Cell& right) { return literal(left) sign right; }

#define AUDIT_COMPARISON(sign)                                                                               \
  AUDIT_THIN bool operator sign(const Cell& left, const Cell& right) { return order(left, right) sign 0; }   \
  template <typename T, typename = IfNative<T>>                                                              \
  AUDIT_THIN bool operator sign(const Cell& left, T right) { return order(left, right + 0LL) sign 0; }       \
  template <typename T, typename = IfNative<T>>                                                              \
  AUDIT_THIN bool operator sign(T left, const Cell& right) { return 0 sign order(right, left + 0LL); }

AUDIT_OPERATOR(+) AUDIT_OPERATOR(-) AUDIT_OPERATOR(*) AUDIT_OPERATOR(/) AUDIT_OPERATOR(%)
AUDIT_OPERATOR(&) AUDIT_OPERATOR(|) AUDIT_OPERATOR(^) AUDIT_OPERATOR(<<) AUDIT_OPERATOR(>>)
AUDIT_COMPARISON(<) AUDIT_COMPARISON(<=) AUDIT_COMPARISON(>) AUDIT_COMPARISON(>=)
AUDIT_COMPARISON(==) AUDIT_COMPARISON(!=)

inline Cell operator-(const Cell& cell) { return 0 - cell; }
inline Cell operator~(const Cell& cell) { return cell ^ -1; }

template <typename T>
struct Element;

template <int Bits>
struct Signed : Cell {
  AUDIT_THIN Signed() : Cell{kBlankValue, kPoisonTag | (Bits < 255 ? Bits : 255)} {}
  AUDIT_THIN Signed(const Cell& cell) : Cell(narrowed(cell, Bits)) {}
  AUDIT_THIN Signed(long long native) : Cell(from_native(native, Bits)) {}
  template <int OtherBits, typename = std::enable_if_t<OtherBits != Bits>>
  Signed(const Element<Signed<OtherBits>>& element) : Signed(static_cast<const Signed<OtherBits>&>(element)) {}
};

// ap_int does not widen a shift.
template <int Bits, typename T, typename = IfNative<T>>
Signed<Bits> operator<<(const Signed<Bits>& left, T right) {
  return static_cast<const Cell&>(left) << right;
}

template <int Bits>
struct Unsigned {
  Unsigned() = default;
  AUDIT_THIN Unsigned(long long native) : value(native) {
    if (Bits < 32 && native >> Bits % 32) index_overflows(native, Bits);
  }
  AUDIT_THIN operator int() const { return value; }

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
