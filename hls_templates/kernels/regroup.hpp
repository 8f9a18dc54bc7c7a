// The same values in beats of another width. The stream is a run of segments (a pixel's channels, or a
// frame) and each starts on a new beat, so neither width has to divide it. Spare lanes hold stale values.
// Cycles:  per segment, its beats on the narrower side; one more if the last beat in ends two beats out.
// Storage: registers for one beat of each side.
#ifndef CONVLOOM_REGROUP_HPP
#define CONVLOOM_REGROUP_HPP

#include "memory.hpp"

namespace convloom {

template <typename Config>
void regroup(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  // Values move in units of the widths' common divisor, which keeps the multiplexers small.
  constexpr int kUnit = Config::kUnit;
  constexpr int kInUnits = Config::kInLanes / kUnit;
  constexpr int kOutUnits = Config::kOutLanes / kUnit;
  constexpr int kHeldLanes = Config::kInLanes + Config::kOutLanes - kUnit;
  static_assert(Config::kInLanes % kUnit == 0 && Config::kOutLanes % kUnit == 0, "kUnit must divide both widths");
  using Value = Int<Config::kBits>;

  Array<Value, kHeldLanes> held;
  place(held, InRegisters());
  for (int i = 0; i < kHeldLanes; ++i) {
#pragma HLS unroll
    held[i] = Value(0);
  }
  Index<bits_for(kInUnits + kOutUnits)> units = 0;
  bool exhausted = false;  // the segment's last beat has come in
  Counter<ceil_div(Config::kSegment, Config::kInLanes)> beat_in;
  Counter<ceil_div(Config::kSegment, Config::kOutLanes)> beat_out;
  Counter<Config::kSegments> segment;

regroup_beats:
  for (int frame = 0; frame < frames;) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    int count = units;
    if (count < kOutUnits && !exhausted) {
      const typename Config::In beat = pop(in);
      for (int offset = 0; offset < kOutUnits; ++offset) {
#pragma HLS unroll
        if (offset != count) continue;
        for (int i = 0; i < Config::kInLanes; ++i) {
#pragma HLS unroll
          held[offset * kUnit + i] = beat.lane[i];
        }
      }
      count += kInUnits;
      exhausted = beat_in.step();
    }
    if (count >= kOutUnits || exhausted) {
      typename Config::Out beat;
      for (int i = 0; i < kHeldLanes; ++i) {
#pragma HLS unroll
        const Value value = held[i];
        if (i < Config::kOutLanes) {
          beat.lane[i] = value;
        } else {
          held[i - Config::kOutLanes] = value;
        }
      }
      push(out, beat);
      count -= kOutUnits;
      if (beat_out.step()) {
        count = 0;
        exhausted = false;
        if (segment.step()) ++frame;
      }
    }
    units = count;
  }
}

}  // namespace convloom

#endif
