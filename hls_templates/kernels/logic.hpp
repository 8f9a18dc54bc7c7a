// A layer or a whole network as one pipeline. Its weights are wiring: hls/netlist.hpp has every adder, made of these parts.
// Codes between the layers are counted from the lowest, since an unsigned term takes fewer LUTs than a signed one.
// Cycles: one for each beat, which is a layer's window or a network's frame. No storage.
#ifndef CONVLOOM_LOGIC_HPP
#define CONVLOOM_LOGIC_HPP

#include "types.hpp"

namespace convloom {

// The mask tells the tool that the sign is not needed.
template <int Bits>
Int<Bits + 1> from_lowest(Int<Bits> code) {
#pragma HLS inline
  return (Int<Bits + 1>(code) + (1 << (Bits - 1))) & ((1 << Bits) - 1);
}

// Drops Shift bits and clamps from Low, which is 0 or 1, to High. The value already holds the half that rounds. If its
// first TieBits bits of fraction are zero it was a tie, and goes to the even code. Bits exceeds Shift and High's bits.
template <int Shift, int TieBits, int Low, int High, int Bits>
Int<bits_for(High) + 1> round_code(Int<Bits> value) {
#pragma HLS inline
  constexpr int kCodeBits = bits_for(High), kMask = (1 << kCodeBits) - 1;
  constexpr int kTested = smaller(TieBits, Shift);
  const Int<Bits> whole = value >> Shift;
  const bool is_tie = TieBits > 0 && ((value >> (Shift - kTested)) & ((1 << kTested) - 1)) == 0;
  Int<kCodeBits + 1> code = whole & (is_tie ? kMask - 1 : kMask);
  if (High == kMask ? (whole >> kCodeBits) != 0 : whole > High) code = High;
  if (Low == 0 ? value < 0 : whole <= Low) code = Low;
  return code;
}

template <int Bits>
Int<Bits> greater(Int<Bits> left, Int<Bits> right) {
#pragma HLS inline
  Int<Bits> result = left;
  if (right > result) result = right;
  return result;
}

template <typename Config>
void run_logic(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  Counter<Config::kCycles> beat;
logic_beats:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    typename Config::Out codes;
    Config::Netlist::compute(pop(in), codes);
    push(out, codes);
    if (beat.step()) frame.step();
  }
}

}  // namespace convloom

#endif
