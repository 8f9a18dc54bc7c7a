// The way out of the array. A finished position's sums, table entries and shortcuts move to shadow registers, and
// become codes in kParts iterations while the next position's grow. Where kTurns requantizers share a shortcut's adder, a
// pass with a shortcut goes through each part so many times, and keeps one code of each adder in each turn.
#ifndef CONVLOOM_ENGINE_DRAIN_HPP
#define CONVLOOM_ENGINE_DRAIN_HPP

#include "epilogue.hpp"
#include "lookup.hpp"
#include "loop_nest.hpp"
#include "reduction.hpp"

namespace convloom {

// A requantizer's entry. A pass whose weights bring no table has the same one for all channels.
template <typename Config>
TableEntry<Config> pass_entry(const Pass<Config>& pass, TableEntry<Config> entry) {
#pragma HLS inline
  if (pass[kTableWords] == 0) {
    entry.bias = pass[kBias];
    entry.multiplier = entry.slope = pass[kMultiplier];
    entry.shift = Config::kChannelRoundings ? pass[kCodeShift] & ((1 << kShiftFieldBits) - 1) : 0;
    entry.offset = 0;
    entry.ramp_shift = 0;
    if (Config::kChannelRoundings) entry.offset = offset_field<Config>(pass, kCodeOffsetHigh);
  }
  return entry;
}

// From one of an output block's first words. `words_left` counts this one.
template <typename Config, typename Table, int Bytes>
void fill_table(const Int<8> (&bytes)[Bytes], int words_left, Table& table) {
#pragma HLS inline
  constexpr int kPartChannels = Config::kChannels / Config::kParts;
  constexpr int kWordEntries = Bytes / Config::kEntryBytes, kWords = ceil_div(Config::kChannels, kWordEntries);
  for (int channel = 0; channel < Config::kChannels; ++channel) {
#pragma HLS unroll
    if (channel / kWordEntries + words_left != kWords) continue;
    table[channel / kPartChannels][channel % kPartChannels] =
        table_entry<Config>(bytes, channel % kWordEntries * Config::kEntryBytes);
  }
}

template <typename Config, typename Table, typename Shortcuts>
void latch_operands(const PositionCounters<Config>& position, const Table& table, const Shortcuts& shortcuts,
                    Table& shadow_table, Shortcuts& shadow_shortcuts) {
#pragma HLS inline
  for (int part = 0; part < Config::kParts; ++part) {
#pragma HLS unroll
    for (int lane = 0; lane < Config::kChannels / Config::kParts; ++lane) {
#pragma HLS unroll
      TableEntry<Config> entry = table[part][lane];
      entry.bias = position.skips_top() ? entry.top_bias : position.skips_bottom() ? entry.bottom_bias : entry.bias;
      shadow_table[part][lane] = entry;
      if (!Config::kShortcuts) continue;
      for (int pixel = 0; pixel < Config::kPixels; ++pixel) {
#pragma HLS unroll
        const Int<Config::kShortcutInBits> code = shortcuts[pixel][part][lane];
        shadow_shortcuts[pixel][part][lane] = code;
      }
    }
  }
}

// A wide code is stored as 256 * high + low, and a negative low byte has borrowed one from the high one.
template <typename Config>
Int<Config::kCodeBits> in_planes(Int<Config::kCodeBits> code) {
#pragma HLS inline
  return code + ((static_cast<int>(code) & (1 << (kPlaneBits - 1))) << 1);
}

// All get the sum, and only the one whose turn it is will be kept.
template <typename Config>
void add_in_turn(const Pass<Config>& pass, Int<Config::kCodeBits> (&codes)[Config::kTurns], int turn,
                 Int<Config::kShortcutInBits> shortcut) {
#pragma HLS inline
  const Int<Config::kCodeBits> sum = add_shortcut<Config>(pass, codes[turn], shortcut);
  for (int i = 0; i < Config::kTurns; ++i) {
#pragma HLS unroll
    codes[i] = sum;
  }
}

// From the codes of the requantizers that share an adder to the pass's: the shortcut and the table, in either order.
template <typename Config, typename Lookups, int Lanes>
void finish_codes(const Pass<Config>& pass, Int<Config::kCodeBits> (&codes)[Config::kTurns], int turn,
                  Int<Config::kShortcutInBits> shortcut, const Lookups& lookups, int first_copy,
                  const TableEntry<Config> (&entries)[Lanes]) {
#pragma HLS inline
  const bool adds = Config::kShortcuts && pass[kHasShortcut];
  if (!Config::kLooksUpFirst && adds) add_in_turn<Config>(pass, codes, turn, shortcut);
  for (int i = 0; i < Config::kTurns; ++i) {
#pragma HLS unroll
    const int copy = first_copy + i, ramp_shift = static_cast<int>(entries[copy % Lanes].ramp_shift);
    if (Config::kLookups && (pass[kLookupSlot] & 1)) codes[i] = look_up<Config>(pass, lookups, copy, codes[i], ramp_shift);
  }
  if (Config::kLooksUpFirst && adds) add_in_turn<Config>(pass, codes, turn, shortcut);
  for (int i = 0; i < Config::kTurns; ++i) {
#pragma HLS unroll
    if (extra_field<Config>(pass, Config::kPlanes, kPlaneStepOut) != 0) codes[i] = in_planes<Config>(codes[i]);
  }
}

// One of kParts parts of the shadow sums becomes codes, or goes into the Eltwise buffer or a reduction's totals.
template <typename Config, typename Sums, typename Shortcuts, typename Table, typename Buffer, typename Totals,
          typename Lookups, typename Codes>
void drain_part(const Pass<Config>& pass, const Sums& sums, const Shortcuts& shortcuts, const Table& table, int part,
                int turn, Buffer& buffer, int address, Totals& totals, bool opens_totals, const Lookups& lookups,
                Codes& codes) {
#pragma HLS inline
  constexpr int kPartChannels = Config::kChannels / Config::kParts, kTurns = Config::kTurns;
  typename Config::BufferWord buffered = filled<Config::kBufferBits, Config::kPixels * kPartChannels>(0);
  if (Config::kBuffered && (pass[kTag] == kMiddleBranch || pass[kTag] == kLastBranch)) buffered = buffer[address];
  TableEntry<Config> entries[kPartChannels];
#pragma HLS array_partition variable=entries type=complete dim=1
  for (int lane = 0; lane < kPartChannels; ++lane) {
#pragma HLS unroll
    const TableEntry<Config> entry = table[part][lane];
    entries[lane] = pass_entry<Config>(pass, entry);
  }
  for (int pixel = 0; pixel < Config::kPixels; ++pixel) {
#pragma HLS unroll
    Int<kScaledBits> scaled[kPartChannels];
#pragma HLS array_partition variable=scaled type=complete dim=1
    for (int lane = 0; lane < kPartChannels; ++lane) {
#pragma HLS unroll
      const Int<Config::kSumBits> sum = sums[pixel][part][lane];
      scaled[lane] = scale_sum<Config>(pass, sum, entries[lane], buffered.lane[pixel * kPartChannels + lane]);
    }
    if (extra_field<Config>(pass, Config::kReductions, kReduction) != kNoReduction) {
      scaled[kPartChannels - 1] = reduce<Config>(pass, scaled, opens_totals, totals, pixel);
    }
    for (int first = 0; first < kPartChannels; first += kTurns) {
#pragma HLS unroll
      const int first_copy = pixel * kPartChannels + first;
      Int<Config::kCodeBits> fresh[kTurns];
#pragma HLS array_partition variable=fresh type=complete dim=1
      Int<Config::kShortcutInBits> shortcut = 0;
      for (int i = 0; i < kTurns; ++i) {
#pragma HLS unroll
        fresh[i] = round_scaled<Config>(pass, scaled[first + i], entries[first + i], buffered.lane[first_copy + i]);
        if (Config::kShortcuts && (i == 0 || i == turn)) shortcut = shortcuts[pixel][part][first + i];
      }
      if (extra_field<Config>(pass, Config::kSpreads, kShortcutSpreads)) {
        shortcut = shortcuts[pixel][Config::kParts - 1][kPartChannels - 1];
      }
      finish_codes<Config>(pass, fresh, turn, shortcut, lookups, first_copy, entries);
      for (int i = 0; i < kTurns; ++i) {
#pragma HLS unroll
        if (kTurns > 1 && pass[kHasShortcut] && i != turn) continue;
        // The codes shift in, so that after the last part each stands in its place.
        for (int earlier = 0; earlier + 1 < Config::kParts; ++earlier) {
#pragma HLS unroll
          const Int<Config::kCodeBits> later = codes[pixel][(earlier + 1) * kPartChannels + first + i];
          codes[pixel][earlier * kPartChannels + first + i] = later;
        }
        codes[pixel][Config::kChannels - kPartChannels + first + i] = fresh[i];
      }
    }
  }
  if (Config::kBuffered && (pass[kTag] == kFirstBranch || pass[kTag] == kMiddleBranch)) buffer[address] = buffered;
}

// The low bits of a position's codes. Those of the high plane are kept, for the iteration after.
template <typename Config, typename Codes, typename Plane>
void plane_words(const Codes& codes, Plane& high_plane, bool high, typename Config::MapWord (&words)[Config::kPixels]) {
#pragma HLS inline
  using Code = Int<Config::kCodeBits>;
  for (int pixel = 0; pixel < Config::kPixels; ++pixel) {
#pragma HLS unroll
    for (int channel = 0; channel < Config::kChannels; ++channel) {
#pragma HLS unroll
      const Code code = codes[pixel][channel];
      words[pixel].lane[channel] = low_bits<Config::kBits, Config::kCodeBits>(code);
      if (!Config::kPlanes) continue;
      const Int<Config::kBits> kept = high_plane[pixel][channel];
      if (high) words[pixel].lane[channel] = kept;
      if (!high) high_plane[pixel][channel] = low_bits<Config::kBits, Config::kCodeBits>(Code(code >> kPlaneBits));
    }
  }
}

template <typename Config, typename Codes>
typename Config::Position stored_position(const Codes& codes) {
#pragma HLS inline
  typename Config::Position position;
  for (int pixel = 0; pixel < Config::kPixels; ++pixel) {
#pragma HLS unroll
    for (int channel = 0; channel < Config::kChannels; ++channel) {
#pragma HLS unroll
      const Int<Config::kCodeBits> code = codes[pixel][channel];
      position.lane[pixel * Config::kChannels + channel] = low_bits<Config::kOutBits, Config::kCodeBits>(code);
    }
  }
  return position;
}

}  // namespace convloom

#endif
