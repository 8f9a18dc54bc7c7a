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

  Column row() const {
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
    if (row_ends) row_offset_.step_unless(block_ends, column_field<Config>(pass, kKernelRowStepOffset));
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
  ColumnCounter<Config> column_offset_, row_offset_;
  RuntimeCounter<Config::kCountBits> block_offset_;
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

// The positions of a pass: output block, row, position in the row. If the pass wraps, the lanes that a row's last
// position has to spare start the next row.
template <typename Config>
class PositionCounters {
 public:
  explicit PositionCounters(const Pass<Config>& pass)
      : top_(pass[kSkipsTop]), bottom_(pass[kSkipsBottom] && pass[kLastRow] == 0), ahead_(whole_row(pass)) {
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

  Column row() const {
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
    const Column block = {pass[kOutAddress] + out_block_.value(), pass[kOutBank]};
    return add_columns<Config::kBanks>(block, add_columns<Config::kBanks>(out_row_.value(), out_column_.value()));
  }

  int shortcut_block(const Pass<Config>& pass) const {
#pragma HLS inline
    return pass[kShortcutAddress] + shortcut_block_.value();
  }

  Column shortcut_row(const Pass<Config>& pass) const {
#pragma HLS inline
    return add_columns<Config::kBanks>(Column{0, pass[kShortcutBank]}, shortcut_row_.value());
  }

  Column out_column() const {
#pragma HLS inline
    return out_column_.value();
  }

  bool is_in_next_row(const Pass<Config>& pass, int lane) const {
#pragma HLS inline
    return wraps(pass) && ends_row() && lane >= last_pixels(pass);
  }

  int pixels(const Pass<Config>& pass) const {
#pragma HLS inline
    return ends_row() && !goes_on(pass) ? last_pixels(pass) : pass[kPixelLanes];
  }

  // Returns whether that was the output block's last position.
  bool step(const Pass<Config>& pass) {
#pragma HLS inline
    const bool nears_bottom = pass[kLastRow] == 0 || row_.value() == pass[kLastRow] - 1;
    const bool row_ends = ends_row(), steps_back = Config::kWraps && row_ends, restarts = row_ends && !goes_on(pass);
    const int ahead = ahead_, lanes = pass[kPixelLanes];
    ahead_ = restarts ? whole_row(pass) : steps_back ? ahead + (pass[kColumns] - lanes) : ahead - lanes;
    if (column_phase_.step_unless(row_ends, pass[kLastColumnPhase], pass[kColumnPhaseStep])) {
      const Column step = column_field<Config>(pass, kPositionStepOffset);
      in_column_.step_unless(restarts, either(steps_back, column_field<Config>(pass, kWrapStepOffset), step));
    }
    out_column_.step_unless(restarts,
                            either(steps_back, column_field<Config>(pass, kOutWrapStepOffset), Column{0, lanes & kBankMask}));
    if (Config::kTransposes) first_pixel_.step_unless(row_ends, lanes);
    const bool block_ends = row_ends && row_.step(pass[kLastRow]);
    if (row_ends) {
      if (row_phase_.step_unless(block_ends, pass[kLastRowPhase], pass[kRowPhaseStep])) {
        in_row_.step_unless(block_ends, column_field<Config>(pass, kRowStepOffset));
      }
      out_row_.step_unless(block_ends, column_field<Config>(pass, kOutRowStepOffset));
      shortcut_row_.step_unless(block_ends, column_field<Config>(pass, kShortcutRowStepOffset));
      top_ = pass[kSkipsTop] && block_ends;
      bottom_ = pass[kSkipsBottom] && nears_bottom;
    } else if (wraps(pass) && ahead < kMore + lanes - 1) {
      top_ = false;  // the next position reaches into the second row
    }
    if (block_ends) {
      in_block_.step_unless(false, pass[kBlockAdvance]);
      out_block_.step_unless(false, pass[kOutBlockStep]);
      shortcut_block_.step_unless(false, pass[kShortcutBlockStep]);
    }
    return block_ends;
  }

 private:
  static constexpr int kBankMask = (1 << bits_for(Config::kBanks)) - 1, kMore = 1 << Config::kCountBits;

  static int whole_row(const Pass<Config>& pass) {
#pragma HLS inline
    return kMore - 1 + pass[kColumns] - pass[kPixelLanes];
  }

  static bool wraps(const Pass<Config>& pass) {
#pragma HLS inline
    return Config::kWraps && pass[kWrapsRows];
  }

  bool ends_row() const {
#pragma HLS inline
    return (static_cast<int>(ahead_) & kMore) == 0;
  }

  bool goes_on(const Pass<Config>& pass) const {
#pragma HLS inline
    return wraps(pass) && row_.value() != pass[kLastRow];
  }

  // Those in this row, of a position that ends it.
  int last_pixels(const Pass<Config>& pass) const {
#pragma HLS inline
    return (static_cast<int>(ahead_) + 1 + pass[kPixelLanes] - kMore) & kBankMask;
  }

  bool top_, bottom_;
  // The row's pixels beyond this position, plus kMore - 1. So one bit tells whether there are any.
  Index<Config::kCountBits + 1> ahead_;
  RuntimeCounter<Config::kCountBits> row_, first_pixel_;
  Phase<Config> row_phase_, column_phase_;
  ColumnCounter<Config> in_column_, out_column_, in_row_, out_row_, shortcut_row_;
  RuntimeCounter<Config::kCountBits> in_block_, out_block_, shortcut_block_;
};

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
