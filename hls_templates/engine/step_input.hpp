// The map words that one step of the array reads, with padding where its taps lie outside the map.
#ifndef CONVLOOM_ENGINE_STEP_INPUT_HPP
#define CONVLOOM_ENGINE_STEP_INPUT_HPP

#include "loop_nest.hpp"

namespace convloom {

// Addresses from a wide map's low plane to its high one, or 0. Each plane takes a step.
template <typename Config>
int plane_step(const Pass<Config>& pass, bool shortcut) {
#pragma HLS inline
  return shortcut ? extra_field<Config>(pass, Config::kPlanes, kShortcutPlaneStep)
                  : extra_field<Config>(pass, Config::kPlanes, kPlaneStepIn);
}

// The last block of a reduction or of staged weights may end in lanes that hold no channel. They count as padding.
template <typename Config, int Lanes>
void fill_idle_lanes(int idle, int fill, typename Config::MapWord (&words)[Lanes]) {
#pragma HLS inline
  for (int channel = 1; channel < Config::kChannels; ++channel) {
#pragma HLS unroll
    for (int pixel = 0; pixel < Config::kPixels; ++pixel) {
#pragma HLS unroll
      if (idle >= Config::kChannels - channel) words[pixel].lane[channel] = fill;
    }
  }
}

// A transpose multiplies the identity matrix by its staged input. It reads no map, so all words hold the fill, 0.
template <typename Config, int Lanes>
void add_diagonal(int first_channel, typename Config::MapWord (&words)[Lanes]) {
#pragma HLS inline
  for (int pixel = 0; pixel < Config::kPixels; ++pixel) {
#pragma HLS unroll
    for (int channel = 0; channel < Config::kChannels; ++channel) {
#pragma HLS unroll
      words[pixel].lane[channel] = words[pixel].lane[channel] | Int<2>(first_channel == channel - pixel);
    }
  }
}

// The first pixel of the input row that a step reads.
template <typename Config>
Column step_row(const Pass<Config>& pass, const PositionCounters<Config>& position, const StepCounters<Config>& step) {
#pragma HLS inline
  const Column down = either(position.skips_top(), column_field<Config>(pass, kKernelRowStepOffset), Column{0, 0});
  const Column first = add_columns<Config::kBanks>(column_field<Config>(pass, kRowOriginOffset), down);
  return add_columns<Config::kBanks>(first, add_columns<Config::kBanks>(position.row(), step.row()));
}

template <typename Config>
bool is_row_inside(const Pass<Config>& pass, Column row) {
#pragma HLS inline
  return row.offset >= 0 && is_before(row, column_field<Config>(pass, kPixelsOffset));
}

// One step's input: the pixels that one kernel tap meets, and for a depthwise kernel row those beyond them.
// Or else the position's own pixels in the `shortcut`.
template <typename Config, typename Maps, int Lanes>
void read_step(const Maps& maps, const Pass<Config>& pass, const Column (&origins)[Lanes],
               const PositionCounters<Config>& position, const StepCounters<Config>& step, bool shortcut, bool high,
               typename Config::MapWord (&words)[Lanes]) {
#pragma HLS inline
  const Column width = column_field<Config>(pass, kWidthOffset), own_row = step_row<Config>(pass, position, step);
  const bool row_inside = is_row_inside<Config>(pass, own_row);
  const bool next_row_inside =
      is_row_inside<Config>(pass, add_columns<Config::kBanks>(own_row, column_field<Config>(pass, kRowStepOffset)));
  const Column beyond_gap = add_columns<Config::kBanks>(own_row, column_field<Config>(pass, kWrapGapOffset));
  const bool stays = extra_field<Config>(pass, Config::kFixedShortcuts, kShortcutStays);
  const int block = shortcut ? position.shortcut_block(pass) : step.block_address(pass) + position.block_advance();
  const Column row = either(shortcut, position.shortcut_row(pass), own_row);
  const Column start = either(shortcut, either(stays, Column{0, 0}, position.out_column()),
                              add_columns<Config::kBanks>(position.column(), step.column()));
  Column pixels[Lanes];
#pragma HLS array_partition variable=pixels type=complete dim=1
  bool inside[Lanes];
#pragma HLS array_partition variable=inside type=complete dim=1
  for (int lane = 0; lane < Lanes; ++lane) {
#pragma HLS unroll
    const Column column = add_columns<Config::kBanks>(start, either(shortcut, Column{0, stays ? 0 : lane}, origins[lane]));
    // A lane in the next row counts its columns from the start of this one.
    const bool in_next_row = !shortcut && position.is_in_next_row(pass, lane), in_row = is_before(column, width);
    pixels[lane] = add_columns<Config::kBanks>(either(in_next_row, beyond_gap, row), column);
    const bool meets_map = in_next_row ? next_row_inside && !in_row : row_inside && in_row && column.offset >= 0;
    inside[lane] = shortcut ? lane < position.pixels(pass) : lane < pass[kReadLanes] && meets_map;
  }
  const int fill = high ? extra_field<Config>(pass, Config::kPlanes, kHighFill) : pass[kFill];
  read_lanes<Config>(maps, high ? block + plane_step<Config>(pass, shortcut) : block, pixels, inside, fill, words);
  if (Config::kIdleLanes && step.in_last_block()) {
    fill_idle_lanes<Config>(extra_field<Config>(pass, Config::kIdleLanes, kLanesIdle), fill, words);
  }
  if (extra_field<Config>(pass, Config::kTransposes, kReadsIdentity)) {
    const int origin = extra_field<Config>(pass, Config::kTransposes, kDiagonalOrigin);
    add_diagonal<Config>(origin + position.first_pixel() - step.block() * Config::kChannels, words);
  }
}

}  // namespace convloom

#endif
