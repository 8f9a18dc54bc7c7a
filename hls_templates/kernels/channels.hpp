// Slices, pads and reorders channels. Of each pixel's kInBeats beats, kKeptBeats from kFirstKept on become
// the output's beats from kPadBeats on, and the rest of its kOutBeats are padding. Within a beat, Sources
// names each output lane's input lane, or -1 for padding; it is constant, so that is only wiring.
// Cycles: for each of kSegments, the steps that cover both sides. No storage.
#ifndef CONVLOOM_CHANNELS_HPP
#define CONVLOOM_CHANNELS_HPP

#include "types.hpp"

namespace convloom {

template <typename Config>
void pick_channels(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  // The two sides are lined up so that a kept beat leaves in the step that it arrives in.
  constexpr int kKeptStart = larger(Config::kFirstKept, Config::kPadBeats);
  constexpr int kInStart = kKeptStart - Config::kFirstKept;
  constexpr int kOutStart = kKeptStart - Config::kPadBeats;
  using Value = Int<Config::kBits>;
  Counter<larger(kInStart + Config::kInBeats, kOutStart + Config::kOutBeats)> step;
  Counter<Config::kSegments> segment;

channel_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    typename Config::In beat = filled<Config::kBits, Config::kInLanes>(0);
    if (step.value() >= kInStart && step.value() < kInStart + Config::kInBeats) beat = pop(in);

    Value lanes[Config::kInLanes];  // partitioned, in case the tool folds the indices late
#pragma HLS array_partition variable=lanes type=complete dim=1
    for (int i = 0; i < Config::kInLanes; ++i) {
#pragma HLS unroll
      lanes[i] = beat.lane[i];
    }
    int sources[Config::kOutLanes];
#pragma HLS array_partition variable=sources type=complete dim=1
    Config::Sources::read(0, sources);
    const bool kept = step.value() >= kKeptStart && step.value() < kKeptStart + Config::kKeptBeats;
    typename Config::Out picked;
    for (int i = 0; i < Config::kOutLanes; ++i) {
#pragma HLS unroll
      picked.lane[i] = kept && sources[i] >= 0 ? lanes[sources[i]] : Value(Config::kFill);
    }
    if (step.value() >= kOutStart && step.value() < kOutStart + Config::kOutBeats) push(out, picked);
    if (step.step() && segment.step()) frame.step();
  }
}

}  // namespace convloom

#endif
