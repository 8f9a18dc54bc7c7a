// A count as a small float: its exponent above its leading bits. As the address of a table, it gives a reciprocal or
// a root the same relative error over many octaves.
// Cost: a layer of two-way multiplexers for each bit of the exponent.
#ifndef CONVLOOM_LOGARITHM_HPP
#define CONVLOOM_LOGARITHM_HPP

#include "types.hpp"

namespace convloom {

constexpr int kOctaveBits = 6;       // the steps from one power of two to the next
constexpr int kLogarithmShift = 15;  // by which a logarithm is raised before it is rounded

// Counts below two octaves' steps stay as they are, and negative ones give 0.
template <int Bits>
int logarithm(Int<Bits> count) {
#pragma HLS inline
  constexpr int kExponentBits = bits_for(larger(Bits - kOctaveBits - 2, 0));
  Int<Bits> leading = count < 0 ? Int<Bits>(0) : count;
  int exponent = 0;
  for (int bit = kExponentBits - 1; bit >= 0; --bit) {
#pragma HLS unroll
    const Int<Bits> lowered = leading >> (1 << bit);
    const bool is_long = (lowered >> kOctaveBits) != 0;
    leading = is_long ? lowered : leading;
    exponent |= is_long ? 1 << bit : 0;
  }
  return (exponent << kOctaveBits) + (static_cast<int>(leading) & ((2 << kOctaveBits) - 1));
}

}  // namespace convloom

#endif
