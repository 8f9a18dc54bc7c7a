// The map memory. A word is one block of one pixel. A block's rows follow one another without a gap, and its pixel x
// lies in bank x % kBanks, so that neighbours are read or written together. kBanks is odd, so those at even strides are too.
// Each bank has one read and one write in an iteration, at a fixed index; the values are what is rotated.
#ifndef CONVLOOM_ENGINE_BANKS_HPP
#define CONVLOOM_ENGINE_BANKS_HPP

#include "pass.hpp"

namespace convloom {

// So many columns or pixels: `offset` * kBanks + `bank`. Kept apart like this, it needs no divider.
struct Column {
  int offset;
  int bank;
};

template <int Banks>
Column add_columns(Column left, Column right) {
#pragma HLS inline
  constexpr int kBankMask = (1 << bits_for(Banks - 1)) - 1;  // tells the tool how narrow a bank's number is
  const int bank = left.bank + right.bank;
  const bool carries = bank >= Banks;
  return Column{left.offset + right.offset + carries, (carries ? bank - Banks : bank) & kBankMask};
}

// Member by member: a choice between two structs would be one between their addresses.
inline Column either(bool first, Column one, Column other) {
#pragma HLS inline
  return Column{first ? one.offset : other.offset, first ? one.bank : other.bank};
}

inline bool is_before(Column column, Column end) {
#pragma HLS inline
  return column.offset < end.offset + (column.bank < end.bank);
}

// A column's bank is the field after its offset.
template <typename Config>
Column column_field(const Pass<Config>& pass, PassField offset) {
#pragma HLS inline
  constexpr int kBankMask = (1 << bits_for(Config::kBanks)) - 1;
  return Column{pass[offset], pass[offset + 1] & kBankMask};
}

// Each lane starts a step after the one before. The step doubles with the lanes that are known, so that the adders
// form a tree: every pass waits for them. In an upsampling, neighbouring lanes repeat one column.
template <typename Config, int Lanes>
void lane_origins(const Pass<Config>& pass, Column (&origins)[Lanes]) {
#pragma HLS inline
  origins[0] = column_field<Config>(pass, kOriginOffset);
  Column step = column_field<Config>(pass, kLaneStepOffset);
  int known = 1;
  bool repeats = Config::kShuffles && pass[kLaneRepeats] > 1;
  for (int lane = 1; lane < Lanes; ++lane) {
#pragma HLS unroll
    if (lane == 2 * known) {
      known = lane;
      if (!repeats) step = add_columns<Config::kBanks>(step, step);
      repeats = Config::kShuffles && pass[kLaneRepeats] > known;
    }
    const Column further = {repeats ? 0 : step.offset, repeats ? 0 : step.bank};
    origins[lane] = add_columns<Config::kBanks>(origins[lane - known], further);
  }
}

// A column that is kept from one iteration to the next.
template <typename Config>
class ColumnCounter {
 public:
  ColumnCounter() : offset_(0), bank_(0) {
#pragma HLS inline
  }

  Column value() const {
#pragma HLS inline
    return Column{static_cast<int>(offset_), static_cast<int>(bank_)};
  }

  void step_unless(bool wraps, Column step) {
#pragma HLS inline
    // Both outcomes are computed beside the comparison, so the way round has one adder.
    const Column now = value();
    const int room = Config::kBanks - step.bank;
    const bool carries = now.bank >= room;
    offset_ = wraps ? 0 : carries ? now.offset + (step.offset + 1) : now.offset + step.offset;
    bank_ = wraps ? 0 : carries ? now.bank - room : now.bank + step.bank;
  }

 private:
  Index<Config::kCountBits> offset_;
  Index<bits_for(Config::kBanks - 1)> bank_;
};

// One word for each lane, from the block that starts at `block`. Lanes that are not `inside` get the fill.
template <typename Config, typename Maps, int Lanes>
void read_lanes(const Maps& maps, int block, const Column (&columns)[Lanes], const bool (&inside)[Lanes], int fill,
                typename Config::MapWord (&words)[Lanes]) {
#pragma HLS inline
  const typename Config::MapWord padding = filled<Config::kBits, Config::kChannels>(fill);
  typename Config::MapWord found[Config::kBanks];
#pragma HLS array_partition variable=found type=complete dim=1
  for (int bank = 0; bank < Config::kBanks; ++bank) {
#pragma HLS unroll
    bool wanted = false;
    int offset = 0;
    for (int lane = 0; lane < Lanes; ++lane) {
#pragma HLS unroll
      const bool here = inside[lane] & (columns[lane].bank == bank);
      wanted |= here;
      offset |= here ? columns[lane].offset : 0;  // lanes that want one bank want one word
    }
    if (wanted) found[bank] = maps[bank][block + offset];
  }
  for (int lane = 0; lane < Lanes; ++lane) {
#pragma HLS unroll
    // Not one conditional expression: that would choose between two addresses, which cannot be partitioned.
    typename Config::MapWord word = padding;
    if (inside[lane]) word = found[columns[lane].bank];
    words[lane] = word;
  }
}

// A layer of a barrel rotator: each word goes `steps` times Step banks on.
template <int Step, int Ways, typename Word, int Lanes, int Banks>
void rotate_words(const Word (&from)[Lanes], int steps, Word (&to)[Banks]) {
#pragma HLS inline
  for (int bank = 0; bank < Banks; ++bank) {
#pragma HLS unroll
    Word ways[Ways];
#pragma HLS array_partition variable=ways type=complete dim=1
    for (int way = 0; way < Ways; ++way) {
#pragma HLS unroll
      ways[way] = from[(bank + Banks - way * Step) % Banks % Lanes];  // no bank writes what comes from beyond the lanes
    }
    to[bank] = ways[steps];
  }
}

// `count` neighbouring words, of which the first goes to `address` in `first_bank`. Each bank chooses among up to
// four lanes in one LUT for each bit; more lanes go through the two layers of a rotator.
template <typename Config, typename Maps, int Lanes>
void write_lanes(Maps& maps, int address, int first_bank, int count, const typename Config::MapWord (&words)[Lanes]) {
#pragma HLS inline
  constexpr bool kRotates = Lanes > 4;
  typename Config::MapWord near[Config::kBanks], rotated[Config::kBanks];
#pragma HLS array_partition variable=near type=complete dim=1
#pragma HLS array_partition variable=rotated type=complete dim=1
  if (kRotates) {
    rotate_words<1, kRotates ? 4 : 1>(words, first_bank & 3, near);
    rotate_words<4, (Config::kBanks + 3) / 4>(near, first_bank >> 2, rotated);
  }
  for (int bank = 0; bank < Config::kBanks; ++bank) {
#pragma HLS unroll
    const bool wraps = bank < first_bank;
    const int lane = bank - first_bank + (wraps ? Config::kBanks : 0);
    if (kRotates && lane < count) maps[bank][address + wraps] = rotated[bank];
    if (!kRotates && lane < count) maps[bank][address + wraps] = words[lane];
  }
}

}  // namespace convloom

#endif
