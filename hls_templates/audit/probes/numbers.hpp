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
constexpr int kBlankIndex = 0x5EED1D00;  // plus its bits

extern int multiplies;  // of the running iteration

// The recorder's side of each operation.
Cell add(Cell left, Cell right), subtract(Cell left, Cell right), multiply(Cell left, Cell right);
Cell divide(Cell left, Cell right), remainder(Cell left, Cell right);
Cell both(Cell left, Cell right), either(Cell left, Cell right), differing(Cell left, Cell right);
Cell shift_up(Cell left, Cell right), shift_down(Cell left, Cell right);
Cell narrow(Cell cell, int bits), convert(long long value, int bits), tag_literal(long long value);
int compare(Cell& left, Cell& right), compare(Cell left, long long right);
long long use(Cell cell);
void index_overflows(long long value, int bits);

// A result outside the sample has a value, which is checked like any other, but no width or time.
AUDIT_THIN Cell untimed(unsigned long long value) { return {static_cast<long long>(value), 255}; }

AUDIT_THIN bool is_routine(unsigned long long tags) { return !sampled && !(tags & kPoisonTag); }

AUDIT_THIN long long low_part(long long value, int bits) {
  if (bits >= 64) return value;
  return static_cast<long long>(static_cast<unsigned long long>(value) << (64 - bits)) >> (64 - bits);
}

AUDIT_THIN Cell::operator long long() const {
  AUDIT_SHORTCUT(is_routine(tag), value);
  return use(*this);
}

AUDIT_THIN Cell narrowed(const Cell& cell, unsigned bits) {
  AUDIT_SHORTCUT((cell.tag & 0xFF) <= bits, cell);
  AUDIT_SHORTCUT(low_part(cell.value, bits) == cell.value, (Cell{cell.value, (cell.tag & ~0xFFull) | bits}));
  return narrow(cell, bits);
}

AUDIT_THIN Cell from_native(long long value, unsigned bits) {
  AUDIT_SHORTCUT(!sampled && low_part(value, bits) == value, (Cell{value, bits}));
  return convert(value, bits);
}

AUDIT_THIN Cell literal(long long value) {
  AUDIT_SHORTCUT(!sampled, untimed(value));
  return tag_literal(value);
}

AUDIT_THIN int order(const Cell& left, long long right) {
  AUDIT_SHORTCUT(is_routine(left.tag), (left.value > right) - (left.value < right));
  return compare(left, right);
}

// On copies, so that the operands can stay in registers.
AUDIT_THIN int order(const Cell& left, const Cell& right) {
  AUDIT_SHORTCUT(is_routine(left.tag | right.tag), (left.value > right.value) - (left.value < right.value));
  Cell first = left, second = right;
  const int result = compare(first, second);
  left.tag = first.tag;
  right.tag = second.tag;
  return result;
}

template <typename T>
using IfNative = std::enable_if_t<std::is_integral<T>::value || std::is_enum<T>::value>;

// The templates match a native operand exactly, and so win over C++'s own operators.
#define AUDIT_OPERATOR(sign, recorded, result)                                                     \
  AUDIT_THIN Cell operator sign(const Cell& left, const Cell& right) {                             \
    AUDIT_SHORTCUT(is_routine(left.tag | right.tag), untimed(result));                             \
    return recorded(left, right);                                                                  \
  }                                                                                                \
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

AUDIT_OPERATOR(+, add, 0ull + left.value + right.value)
AUDIT_OPERATOR(-, subtract, 0ull + left.value - right.value)
AUDIT_OPERATOR(*, multiply, (++multiplies, 1ull * left.value * right.value))
AUDIT_OPERATOR(/, divide, left.value / right.value)
AUDIT_OPERATOR(%, remainder, left.value % right.value)
AUDIT_OPERATOR(&, both, left.value & right.value)
AUDIT_OPERATOR(|, either, left.value | right.value)
AUDIT_OPERATOR(^, differing, left.value ^ right.value)
AUDIT_OPERATOR(<<, shift_up, (0ull + left.value) << (right.value & 63))
AUDIT_OPERATOR(>>, shift_down, left.value >> (right.value & 63))
AUDIT_COMPARISON(<) AUDIT_COMPARISON(<=) AUDIT_COMPARISON(>) AUDIT_COMPARISON(>=)
AUDIT_COMPARISON(==) AUDIT_COMPARISON(!=)

inline Cell operator-(const Cell& cell) { return 0 - cell; }
inline Cell operator~(const Cell& cell) { return cell ^ -1; }

template <typename T>
struct Element;
template <int Bits>
struct Unsigned;

template <int Bits>
struct Signed : Cell {
  AUDIT_THIN Signed() : Cell{kBlankValue, kPoisonTag | (Bits < 255 ? Bits : 255)} {}
  AUDIT_THIN Signed(const Cell& cell) : Cell(narrowed(cell, Bits)) {}
  template <int OtherBits, typename = std::enable_if_t<(OtherBits < Bits)>>
  AUDIT_THIN Signed(const Signed<OtherBits>& narrower) : Cell(narrower) {}
  AUDIT_THIN Signed(long long native) : Cell(from_native(native, Bits)) {}
  template <int IndexBits>
  AUDIT_THIN Signed(const Unsigned<IndexBits>& index) : Signed(index.value + 0LL) {}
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
  AUDIT_THIN Unsigned() : value(kBlankIndex + Bits) {}
  AUDIT_THIN Unsigned(long long native) : value(native) {
    if (Bits < 32 && native >> Bits % 32) index_overflows(native, Bits);
  }
  template <int OtherBits>
  AUDIT_THIN Unsigned(const Unsigned<OtherBits>& other) : Unsigned(other.value + 0LL) {}
  AUDIT_THIN Unsigned(const Cell& cell) : Unsigned(static_cast<long long>(cell)) {}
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
