// The way out of the array. A finished position's sums, table entries and shortcuts move to shadow registers, and
// become codes in kParts iterations while the next position's grow.
#ifndef CONVLOOM_ENGINE_DRAIN_HPP
#define CONVLOOM_ENGINE_DRAIN_HPP

#include "epilogue.hpp"
#include "lookup.hpp"
#include "loop_nest.hpp"
#include "reduction.hpp"

namespace convloom {

// For a pass whose weights bring no table.
template <typename Config, typename Table>
void reset_table(const Pass<Config>& pass, Table& table) {
#pragma HLS inline
  constexpr int kPartChannels = Config::kChannels / Config::kParts;
  TableEntry<Config> entry;
  entry.bias = entry.top_bias = entry.bottom_bias = pass[kBias];
  entry.multiplier = entry.slope = pass[kMultiplier];
  entry.shift = Config::kChannelRoundings ? pass[kCodeShift] & ((1 << kShiftFieldBits) - 1) : 0;
  entry.offset = 0;
  entry.ramp_shift = 0;
  if (Config::kChannelRoundings) entry.offset = offset_field<Config>(pass, kCodeOffsetHigh);
  for (int channel = 0; channel < Config::kChannels; ++channel) {
#pragma HLS unroll
    table[channel / kPartChannels][channel % kPartChannels] = entry;
  }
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

// From a requantizer's code to the pass's: the shortcut and the table, in either order.
template <typename Config, typename Lookups>
Int<Config::kCodeBits> finish_code(const Pass<Config>& pass, Int<Config::kCodeBits> code,
                                   Int<Config::kShortcutInBits> shortcut, const Lookups& lookups, int copy,
                                   int ramp_shift) {
#pragma HLS inline
  const bool adds = Config::kShortcuts && pass[kHasShortcut];
  if (!Config::kLooksUpFirst && adds) code = add_shortcut<Config>(pass, code, shortcut);
  if (Config::kLookups && (pass[kLookupSlot] & 1)) code = look_up<Config>(pass, lookups, copy, code, ramp_shift);
  if (Config::kLooksUpFirst && adds) code = add_shortcut<Config>(pass, code, shortcut);
  return extra_field<Config>(pass, Config::kPlanes, kPlaneStepOut) != 0 ? in_planes<Config>(code) : code;
}

// One of kParts parts of the shadow sums becomes codes, or goes into the Eltwise buffer or a reduction's totals.
template <typename Config, typename Sums, typename Shortcuts, typename Table, typename Buffer, typename Totals,
          typename Lookups, typename Codes>
void drain_part(const Pass<Config>& pass, const Sums& sums, const Shortcuts& shortcuts, const Table& table, int part,
                Buffer& buffer, int address, Totals& totals, bool opens_totals, const Lookups& lookups, Codes& codes) {
#pragma HLS inline
  constexpr int kPartChannels = Config::kChannels / Config::kParts;
  typename Config::BufferWord buffered = filled<Config::kBufferBits, Config::kPixels * kPartChannels>(0);
  if (Config::kBuffered && (pass[kTag] == kMiddleBranch || pass[kTag] == kLastBranch)) buffered = buffer[address];
  TableEntry<Config> entries[kPartChannels];
#pragma HLS array_partition variable=entries type=complete dim=1
  for (int lane = 0; lane < kPartChannels; ++lane) {
#pragma HLS unroll
    const TableEntry<Config> entry = table[part][lane];
    entries[lane] = entry;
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
    for (int lane = 0; lane < kPartChannels; ++lane) {
#pragma HLS unroll
      // The codes shift in, so that after the last part each stands in its place.
      for (int earlier = 0; earlier + 1 < Config::kParts; ++earlier) {
#pragma HLS unroll
        const Int<Config::kCodeBits> later = codes[pixel][(earlier + 1) * kPartChannels + lane];
        codes[pixel][earlier * kPartChannels + lane] = later;
      }
      const int copy = pixel * kPartChannels + lane;
      Int<Config::kShortcutInBits> shortcut = 0;
      if (Config::kShortcuts) shortcut = shortcuts[pixel][part][lane];
      if (extra_field<Config>(pass, Config::kSpreads, kShortcutSpreads)) {
        shortcut = shortcuts[pixel][Config::kParts - 1][kPartChannels - 1];
      }
      const Int<Config::kCodeBits> code = round_scaled<Config>(pass, scaled[lane], entries[lane], buffered.lane[copy]);
      codes[pixel][Config::kChannels - kPartChannels + lane] =
          finish_code<Config>(pass, code, shortcut, lookups, copy, static_cast<int>(entries[lane].ramp_shift));
    }
  }
  if (Config::kBuffered && (pass[kTag] == kFirstBranch || pass[kTag] == kMiddleBranch)) buffer[address] = buffered;
}

// The low bits of a position's codes, or the high plane of wide ones.
template <typename Config, typename Codes>
void plane_words(const Codes& codes, bool high, typename Config::MapWord (&words)[Config::kPixels]) {
#pragma HLS inline
  for (int pixel = 0; pixel < Config::kPixels; ++pixel) {
#pragma HLS unroll
    for (int channel = 0; channel < Config::kChannels; ++channel) {
#pragma HLS unroll
      const Int<Config::kCodeBits> code = codes[pixel][channel];
      const Int<Config::kCodeBits> plane = high ? Int<Config::kCodeBits>(code >> kPlaneBits) : code;
      words[pixel].lane[channel] = low_bits<Config::kBits, Config::kCodeBits>(plane);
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
