// Maximum and sum pooling. An average is a sum that `requantize` then scales.
#ifndef CONVLOOM_POOL_HPP
#define CONVLOOM_POOL_HPP

#include "memory.hpp"

namespace convloom {

template <typename Config, typename Value>
Value combine(Value a, Value b) {
#pragma HLS inline
  if (Config::kMaximum) return a > b ? a : b;
  return a + b;
}

// A tree, laid out as a heap whose second half holds the leaves: the tool does not rebalance a chain of comparisons.
template <typename Config, int Leaves, typename Value>
Value combine_leaves(Value (&tree)[2 * Leaves]) {
#pragma HLS inline
  for (int node = Leaves - 1; node > 0; --node) {
#pragma HLS unroll
    tree[node] = combine<Config>(tree[2 * node], tree[2 * node + 1]);
  }
  return tree[1];
}

// Any window, taken from slide_window's beats.
// Cycles: one for each beat. No storage.
template <typename Config>
void pool_windows(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kLanes = Config::kLanes;
  constexpr int kTaps = Config::kKernelRows * Config::kKernelColumns;
  Counter<Config::kCycles> beat;

pool_beats:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const typename Config::In window = pop(in);
    typename Config::Out results;
    for (int lane = 0; lane < Config::kPixels * kLanes; ++lane) {
#pragma HLS unroll
      Int<Config::kOutBits> tree[2 * kTaps];
#pragma HLS array_partition variable=tree type=complete dim=1
      for (int tap = 0; tap < kTaps; ++tap) {
#pragma HLS unroll
        const int row = tap / Config::kKernelColumns;
        const int column = lane / kLanes * Config::kPixelStep + tap % Config::kKernelColumns;
        tree[kTaps + tap] = window.lane[(row * Config::kBeatColumns + column) * kLanes + lane % kLanes];
      }
      results.lane[lane] = combine_leaves<Config, kTaps>(tree);
    }
    push(out, results);
    if (beat.step()) frame.step();
  }
}

// Adds `values` to a running result, which starts again where `opens`; `values` becomes the new result.
template <typename Config, typename Memory>
void update_running(Memory& running, int address, bool opens, typename Config::Out& values) {
#pragma HLS inline
  const typename Config::Out before = running[address];
  for (int i = 0; i < Config::kLanes; ++i) {
#pragma HLS unroll
    if (!opens) values.lane[i] = combine<Config>(before.lane[i], values.lane[i]);
  }
  running[address] = values;
}

// Tiles that do not overlap, up to the whole picture, with no line buffer. Leftover rows and columns are dropped.
// Order:   row, column, channel fold; kLanes channels per beat, in and out.
// Cycles:  kHeight * kWidth * kFolds per frame.
// Storage: a running result along the tile's row for each fold, and one down the tile for each output column.
template <typename Config>
void pool_tiles(Stream<typename Config::In>& in, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  constexpr int kFolds = Config::kFolds;
  constexpr int kDownDepth = Config::kTileRows > 1 ? Config::kOutWidth * kFolds : 1;
  using Out = typename Config::Out;

  Array<Out, kFolds> across;
  place(across, typename Config::AcrossPlace());
  Array<Out, kDownDepth> down;
  place(down, typename Config::DownPlace());
  Counter<kFolds> fold;
  Counter<kDownDepth> down_address;
  Counter<Config::kWidth> column;
  Counter<Config::kHeight> row;
  Counter<Config::kTileColumns> tile_column;
  Counter<Config::kTileRows> tile_row;

pool_steps:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
#pragma HLS dependence variable=across type=inter direction=RAW true distance=kFolds
#pragma HLS dependence variable=down type=inter direction=RAW true distance=kDownDepth
    const typename Config::In beat = pop(in);
    Out values;
    for (int i = 0; i < Config::kLanes; ++i) {
#pragma HLS unroll
      values.lane[i] = beat.lane[i];
    }
    update_running<Config>(across, fold.value(), tile_column.first(), values);
    if (tile_column.last() && column.value() < Config::kOutWidth * Config::kTileColumns) {
      if (Config::kTileRows > 1) update_running<Config>(down, down_address.value(), tile_row.first(), values);
      down_address.step();
      if (tile_row.last() && row.value() < Config::kOutHeight * Config::kTileRows) push(out, values);
    }

    if (fold.step()) {
      tile_column.step_unless(tile_column.last() || column.last());
      if (column.step()) {
        tile_row.step_unless(tile_row.last() || row.last());
        if (row.step()) frame.step();
      }
    }
  }
}

}  // namespace convloom

#endif
