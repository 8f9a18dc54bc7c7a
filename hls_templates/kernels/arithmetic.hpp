// Every multiplier of a design is one of these. Each widens its operands first: native integers
// widen nothing, and ap_int does not widen shifts.
#ifndef CONVLOOM_ARITHMETIC_HPP
#define CONVLOOM_ARITHMETIC_HPP

#include "types.hpp"

namespace convloom {

// Two values in one multiplier operand, Shift bits apart. A negative low value borrows from the high one,
// so PairBits is Shift + Bits, and one more if the high value can be the most negative code.
template <int PairBits, int Shift, int Bits>
Int<PairBits> pack(Operand<Bits> low, Operand<Bits> high) {
#pragma HLS inline
  return shift_left<PairBits, Shift>(Int<PairBits>(high)) + low;
}

// The two sums in a sum of packed products. A negative low sum has borrowed one from the high one.
template <int Shift>
void split(Int<2 * Shift> both, Int<Shift>& low, Int<Shift>& high) {
#pragma HLS inline
  low = low_bits<Shift, 2 * Shift>(both);
  high = (both >> Shift) + Int<2>(low < 0);
}

// One DSP for a product that is narrow, or by a constant: unbound, the tool might build it from LUTs.
template <int LeftBits, int RightBits>
Int<LeftBits + RightBits> multiply_in_dsp(Int<LeftBits> left, Int<RightBits> right) {
#pragma HLS inline
  using Product = Int<LeftBits + RightBits>;
  const Product product = Product(left) * Product(right);
#pragma HLS bind_op variable=product op=mul impl=dsp
  return product;
}

template <int LeftBits, int RightBits>
Int<LeftBits + RightBits> multiply_in_luts(Int<LeftBits> left, Int<RightBits> right) {
#pragma HLS inline
  using Product = Int<LeftBits + RightBits>;
  const Product product = Product(left) * Product(right);
#pragma HLS bind_op variable=product op=mul impl=fabric
  return product;
}

template <bool InLuts, int LeftBits, int RightBits>
Int<LeftBits + RightBits> multiply_in(Int<LeftBits> left, Int<RightBits> right) {
#pragma HLS inline
  if (InLuts) return multiply_in_luts<LeftBits, RightBits>(left, right);
  return multiply_in_dsp<LeftBits, RightBits>(left, right);
}

// One DSP, its adder included. Most operands are wide enough to take a DSP unasked, and bind_op could keep
// the tool from merging the adder into it (UG1399). But a product with an operand of four bits or fewer
// gets a DSP only if it is merged, and the product that `opens` a chain has no adder. So only that is bound.
template <int SumBits, int WideBits, int NarrowBits>
Int<SumBits> mac(Int<SumBits> sum, Int<WideBits> wide, Operand<NarrowBits> narrow, bool opens = true) {
#pragma HLS inline
  if (NarrowBits <= 4 && opens) return sum + multiply_in_dsp<WideBits, NarrowBits>(wide, narrow);
  using Product = Int<WideBits + NarrowBits>;
  const Product product = Product(wide) * Product(narrow);
  return sum + product;
}

constexpr int kMultiplierBits = 17;  // 16 bits and a sign
constexpr int kScaledBits = 48;      // a DSP's adder

template <bool InLuts, int Bits>
Int<kScaledBits> scale_in(Int<kScaledBits> offset, Int<Bits> value, Int<kMultiplierBits> multiplier) {
#pragma HLS inline
  if (InLuts) return offset + multiply_in_luts<Bits, kMultiplierBits>(value, multiplier);
  return mac<kScaledBits, Bits, kMultiplierBits>(offset, value, multiplier);
}

// A scaled value, which already holds the zero point and the rounding half, with TieBits bits of fraction left.
// Only `further` takes a shifter: the rest is wiring.
template <int Bits, int Shift, int TieBits>
Int<Bits - Shift + TieBits> fixed_point(Int<Bits> scaled, int further) {
#pragma HLS inline
  const Int<Bits + TieBits> raised = shift_left<Bits + TieBits, TieBits>(Int<Bits + TieBits>(scaled));
  const Int<Bits - Shift + TieBits> coarse = raised >> Shift;
  return coarse >> further;
}

// Such a value as a code. The clamp is also the layer's ReLU or Clip. If the bits of fraction under `tie_mask`
// are zero, the half has just carried a tie up, and it steps back unless that code has the wanted parity.
template <int CodeBits, int WholeBits, int TieBits>
Int<CodeBits> clamp_code(Int<WholeBits + TieBits> fine, int low, int high, int tie_mask, int tie_parity) {
#pragma HLS inline
  using Code = Int<CodeBits>;
  const Int<WholeBits> whole = fine >> TieBits;
  if (whole <= low) return Code(low);
  if (whole > high) return Code(high);
  if (TieBits == 0) return Code(whole);
  const bool steps_back = tie_mask != 0 && (fine & tie_mask) == 0 && (whole & 1) != tie_parity;
  return Code(Code(whole) - Int<2>(steps_back));
}

// Both, with a stage's constants.
template <typename Config>
Int<Config::kOutBits> to_code(Int<kScaledBits> scaled, int extra_shift = 0) {
#pragma HLS inline
  constexpr int kTieBits = Config::kTieBits;
  return clamp_code<Config::kOutBits, kScaledBits - Config::kShift, kTieBits>(
      fixed_point<kScaledBits, Config::kShift, kTieBits>(scaled, extra_shift), Config::kLow, Config::kHigh,
      (1 << kTieBits) - 1, Config::kTieParity);
}

}  // namespace convloom

#endif
