// Puts the codes of a layer with pixel lanes back in row, column, channel order. One half of the buffer
// fills with a position's codes, fold by fold, while the other empties, pixel by pixel.
// Cycles:  kHeight * ceil(kWidth / kPixels) * kPixels * kChannelBeats per frame, and one position per call.
// Storage: two positions.
#ifndef CONVLOOM_REORDER_HPP
#define CONVLOOM_REORDER_HPP

#include "memory.hpp"

namespace convloom {

template <typename Config>
void reorder(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kPixels = Config::kPixels, kParts = Config::kParts, kChannelBeats = Config::kChannelBeats;
  constexpr int kFolds = ceil_div(kChannelBeats, kParts);
  constexpr int kLastParts = kChannelBeats - (kFolds - 1) * kParts;
  constexpr int kHalf = kPixels * kChannelBeats;
  constexpr int kPositions = ceil_div(Config::kWidth, kPixels);
  constexpr int kLastBeats = (Config::kWidth - (kPositions - 1) * kPixels) * kChannelBeats;
  // The soonest that a word is read after it is written: the first pixel's last fold.
  constexpr int kDistance = kHalf - (kFolds - 1) * kParts * (kPixels - 1);
  static_assert(kDistance > 0, "a word must be written before it is read");

  Array<typename Config::In, 2 * kHalf> buffer;
  place(buffer, typename Config::BufferPlace());
  Counter<kParts> part;
  Counter<kHalf> pixel_start, step;
  Counter<kChannelBeats> fold_start;
  Counter<kPositions> position;
  Counter<Config::kHeight> row;
  FrameCount frame(frames);
  bool upper = false;  // which half is filling
  Index<bits_for(kHalf)> waiting = 0;  // beats in the other half

reorder_beats:
  for (bool done = !frame.pending(); !done;) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
#pragma HLS dependence variable=buffer type=inter direction=RAW true distance=kDistance
    if (step.value() < waiting) {
      const typename Config::Out beat = buffer[(upper ? 0 : kHalf) + step.value()];
      push(out, beat);
    }
    const bool filling = frame.pending();
    const int beats = position.last() ? kLastBeats : kHalf;
    if (filling && pixel_start.value() < beats) {
      buffer[(upper ? kHalf : 0) + pixel_start.value() + fold_start.value() + part.value()] = pop(in);
    }

    const bool last_fold = fold_start.value() == (kFolds - 1) * kParts;
    if (part.step_unless(part.last() || (last_fold && part.value() == kLastParts - 1)) &&
        pixel_start.step_unless(pixel_start.value() == kHalf - kChannelBeats, kChannelBeats)) {
      fold_start.step_unless(last_fold, kParts);
    }
    if (step.step()) {
      upper = !upper;
      waiting = beats;
      done = !filling;
      if (position.step() && row.step() && filling) frame.step();
    }
  }
}

}  // namespace convloom

#endif
