// The counters of a pass's loop nest. Every address is a sum of running offsets, so none needs a multiplier.
#ifndef CONVLOOM_ENGINE_LOOP_NEST_HPP
#define CONVLOOM_ENGINE_LOOP_NEST_HPP

#include "banks.hpp"

namespace convloom {

// The steps of one position: run, input block, kernel row, kernel column.
template <typename Config>
class StepCounters {
 public:
  explicit StepCounters(const Pass<Config>& pass) : last_block_(pass[run_field(0, kRunLastBlock)]) {
#pragma HLS inline
  }

  int block() const {
#pragma HLS inline
    return block_.value();
  }

  bool in_last_block() const {
#pragma HLS inline
    return block_.value() == static_cast<int>(last_block_);
  }

  bool ends_kernel_row(const Pass<Config>& pass) const {
#pragma HLS inline
    return column_.value() == pass[kLastKernelColumn];
  }

  int block_address(const Pass<Config>& pass) const {
#pragma HLS inline
    int address = pass[run_field(0, kRunAddress)];
    for (int run = 1; run < Config::kRuns; ++run) {
#pragma HLS unroll
      if (run == run_.value()) address = pass[run_field(run, kRunAddress)];
    }
    return address + block_offset_.value();
  }

  int row() const {
#pragma HLS inline
    return row_offset_.value();
  }

  Column column() const {
#pragma HLS inline
    return column_offset_.value();
  }

  bool ends_shortened_block(const Pass<Config>& pass) const {
#pragma HLS inline
    return ends_kernel_row(pass) && row_.value() == pass[kLastKernelRow] - 1;
  }

  // Returns whether that was the position's last step.
  bool step(const Pass<Config>& pass, bool skips) {
#pragma HLS inline
    const int next_last_block =
        run_.value() == pass[kLastRun] ? pass[run_field(0, kRunLastBlock)] : later_last_block(pass);
    const bool last_row = skips ? row_.value() == pass[kLastKernelRow] - 1 : row_.value() == pass[kLastKernelRow];
    const bool row_ends = column_.step(pass[kLastKernelColumn]);
    column_offset_.step_unless(row_ends, column_field<Config>(pass, kKernelStepOffset));
    const bool block_ends = row_ends && row_.step_unless(last_row);
    if (row_ends) row_offset_.step_unless(block_ends, pass[kKernelRowStep]);
    const bool run_ends = block_ends && block_.step(last_block_);
    if (block_ends) block_offset_.step_unless(run_ends, pass[kBlockSize]);
    if (run_ends) last_block_ = next_last_block;
    return run_ends && run_.step(pass[kLastRun]);
  }

 private:
  int later_last_block(const Pass<Config>& pass) const {
#pragma HLS inline
    int block = 0;
    for (int run = 1; run < Config::kRuns; ++run) {
#pragma HLS unroll
      if (run - 1 == run_.value()) block = pass[run_field(run, kRunLastBlock)];
    }
    return block;
  }

  Index<Config::kCountBits> last_block_;  // a register, so that the choice of run is not in the carry chain
  RuntimeCounter<Config::kCountBits> column_, row_, block_;
  RuntimeCounter<bits_for(Config::kRuns - 1)> run_;
  ColumnCounter<Config> column_offset_;
  RuntimeCounter<Config::kCountBits> row_offset_, block_offset_;
};

// One axis of a pixel shuffle. An engine without shuffles has no such counter.
template <typename Config>
class Phase {
 public:
  Phase() {
#pragma HLS inline
  }

  int offset() const {
#pragma HLS inline
    return Config::kShuffles ? offset_.value() : 0;
  }

  // Returns whether the input moves on.
  bool step_unless(bool restarts, int last, int step) {
#pragma HLS inline
    if (!Config::kShuffles) return true;
    const bool ends = restarts || phase_.value() == last;
    phase_.step_unless(ends, 1);
    offset_.step_unless(ends, step);
    return ends;
  }

 private:
  RuntimeCounter<Config::kCountBits> phase_, offset_;
};

// The positions of a pass: output block, row, position in the row.
template <typename Config>
class PositionCounters {
 public:
  explicit PositionCounters(const Pass<Config>& pass)
      : top_(pass[kSkipsTop]), bottom_(pass[kSkipsBottom] && pass[kLastRow] == 0) {
#pragma HLS inline
  }

  bool skips_top() const {
#pragma HLS inline
    return Config::kSkips && top_;
  }

  bool skips_bottom() const {
#pragma HLS inline
    return Config::kSkips && bottom_;
  }

  int block_advance() const {
#pragma HLS inline
    return in_block_.value() + row_phase_.offset() + column_phase_.offset();
  }

  int row() const {
#pragma HLS inline
    return in_row_.value();
  }

  Column column() const {
#pragma HLS inline
    return in_column_.value();
  }

  // Counted from the pass's first, in an engine with transposes.
  int first_pixel() const {
#pragma HLS inline
    return first_pixel_.value();
  }

  // The address and bank of the position's first result.
  Column destination(const Pass<Config>& pass) const {
#pragma HLS inline
    const Column line = {pass[kOutAddress] + out_block_.value() + out_row_.value(), pass[kOutBank]};
    return add_columns<Config::kBanks>(line, out_column_.value());
  }

  int shortcut_line(const Pass<Config>& pass) const {
#pragma HLS inline
    return pass[kShortcutAddress] + shortcut_block_.value() + shortcut_row_.value();
  }

  Column shortcut_column(const Pass<Config>& pass) const {
#pragma HLS inline
    return add_columns<Config::kBanks>(Column{0, pass[kShortcutBank]}, out_column_.value());
  }

  int pixels(const Pass<Config>& pass) const {
#pragma HLS inline
    return position_.value() == pass[kLastPosition] ? pass[kLastPixelLanes] : pass[kPixelLanes];
  }

  // Returns whether that was the output block's last position.
  bool step(const Pass<Config>& pass) {
#pragma HLS inline
    constexpr int kBankMask = (1 << bits_for(Config::kBanks)) - 1;
    const bool nears_bottom = pass[kLastRow] == 0 || row_.value() == pass[kLastRow] - 1;
    const bool row_ends = position_.step(pass[kLastPosition]);
    if (column_phase_.step_unless(row_ends, pass[kLastColumnPhase], pass[kColumnPhaseStep])) {
      in_column_.step_unless(row_ends, column_field<Config>(pass, kPositionStepOffset));
    }
    out_column_.step_unless(row_ends, Column{0, pass[kPixelLanes] & kBankMask});
    if (Config::kTransposes) first_pixel_.step_unless(row_ends, pass[kPixelLanes]);
    const bool block_ends = row_ends && row_.step(pass[kLastRow]);
    if (row_ends) {
      if (row_phase_.step_unless(block_ends, pass[kLastRowPhase], pass[kRowPhaseStep])) {
        in_row_.step_unless(block_ends, pass[kRowStep]);
      }
      out_row_.step_unless(block_ends, pass[kOutRowStep]);
      shortcut_row_.step_unless(block_ends, pass[kShortcutRowStep]);
      top_ = pass[kSkipsTop] && block_ends;
      bottom_ = pass[kSkipsBottom] && nears_bottom;
    }
    if (block_ends) {
      in_block_.step_unless(false, pass[kBlockAdvance]);
      out_block_.step_unless(false, pass[kOutBlockStep]);
      shortcut_block_.step_unless(false, pass[kShortcutBlockStep]);
    }
    return block_ends;
  }

 private:
  bool top_, bottom_;
  RuntimeCounter<Config::kCountBits> position_, row_, first_pixel_;
  Phase<Config> row_phase_, column_phase_;
  ColumnCounter<Config> in_column_, out_column_;
  RuntimeCounter<Config::kCountBits> in_row_, out_row_, in_block_, out_block_, shortcut_row_, shortcut_block_;
};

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

// One step's input: the pixels that one kernel tap meets, and for a depthwise kernel row those beyond them.
// Or else the position's own pixels in the `shortcut`.
template <typename Config, typename Maps, int Lanes>
void read_step(const Maps& maps, const Pass<Config>& pass, const Column (&origins)[Lanes],
               const PositionCounters<Config>& position, const StepCounters<Config>& step, bool shortcut, bool high,
               typename Config::MapWord (&words)[Lanes]) {
#pragma HLS inline
  const int row = pass[kRowOrigin] + position.row() + step.row() + (position.skips_top() ? pass[kKernelRowStep] : 0);
  const bool row_inside = row >= 0 && row < pass[kBlockSize];
  const int line = shortcut ? position.shortcut_line(pass) : step.block_address(pass) + position.block_advance() + row;
  const Column start =
      shortcut ? position.shortcut_column(pass) : add_columns<Config::kBanks>(position.column(), step.column());
  Column columns[Lanes];
#pragma HLS array_partition variable=columns type=complete dim=1
  bool inside[Lanes];
#pragma HLS array_partition variable=inside type=complete dim=1
  for (int lane = 0; lane < Lanes; ++lane) {
#pragma HLS unroll
    const Column column = add_columns<Config::kBanks>(start, shortcut ? Column{0, lane} : origins[lane]);
    columns[lane] = column;
    inside[lane] = shortcut ? lane < position.pixels(pass)
                            : row_inside && lane < pass[kReadLanes] && column.offset >= 0 &&
                                  column.offset < pass[kWidthOffset] + (column.bank < pass[kWidthBank]);
  }
  const int fill = high ? extra_field<Config>(pass, Config::kPlanes, kHighFill) : pass[kFill];
  read_lanes<Config>(maps, high ? line + plane_step<Config>(pass, shortcut) : line, columns, inside, fill, words);
  if (Config::kIdleLanes && step.in_last_block()) {
    fill_idle_lanes<Config>(extra_field<Config>(pass, Config::kIdleLanes, kLanesIdle), fill, words);
  }
  if (extra_field<Config>(pass, Config::kTransposes, kReadsIdentity)) {
    const int origin = extra_field<Config>(pass, Config::kTransposes, kDiagonalOrigin);
    add_diagonal<Config>(origin + position.first_pixel() - step.block() * Config::kChannels, words);
  }
}

// Spreads `count` events evenly over `count` + `idle` ticks. The memory keeps up with that, so the blocking reads
// and writes seldom stall the array. Whether one is due is a register's sign, and needs no comparison.
class RateLimiter {
 public:
  RateLimiter(int count, int idle) : count_(count), charge_(-idle), credit_(-idle) {
#pragma HLS inline
  }

  bool tick() {
#pragma HLS inline
    const bool due = credit_ >= 0;
    credit_ += due ? charge_ : count_;
    return due;
  }

 private:
  int count_, charge_, credit_;
};

}  // namespace convloom

#endif
