// The compute process. It alone owns the map memory, the weight ring and the Eltwise buffer.
//
// An iteration does up to five things at once: a step of the array; a part of the last position's way from sums
// to codes; a load into the map memory; a word into the weight ring; and an instruction of the next pass. What arrives
// serves later passes, and no pass reads an address that it writes, but for each word of the Eltwise buffer, once.
// Cycles: kIterations for each pass, and the pipeline drains between two passes.
#ifndef CONVLOOM_ENGINE_COMPUTE_HPP
#define CONVLOOM_ENGINE_COMPUTE_HPP

#include "array.hpp"
#include "drain.hpp"
#include "load_store.hpp"
#include "ring.hpp"
#include "step_input.hpp"

namespace convloom {

// Of a position's codes in the map memory.
template <typename Config>
struct Placement {
  Index<Config::kCountBits> address = 0;
  Index<bits_for(Config::kBanks)> bank = 0, pixels = 0;
};

template <typename Config, typename... WeightPorts>
void compute(Stream<Instruction<Config>>& queue, Stream<Load<Config>>& loads, Stream<typename Config::Position>& out,
             WeightPorts&... weight_ports) {
#pragma HLS inline off
  constexpr int kPixels = Config::kPixels, kChannels = Config::kChannels, kParts = Config::kParts;
  constexpr int kPartChannels = kChannels / kParts;
  constexpr int kLanes = kPixels + Config::kTaps - 1;
  constexpr int kRingMask = Config::kRingDepth - 1;
  static_assert((Config::kRingDepth & kRingMask) == 0, "the ring's depth must be a power of two");
  static_assert(Config::kBanks >= kLanes && Config::kBanks % 2 == 1, "each lane needs a bank, and their number is odd");
  static_assert(kChannels % kParts == 0 && kChannels % Config::kChain == 0, "kParts and kChain must divide kChannels");
  static_assert(kPartChannels % Config::kTurns == 0, "kTurns requantizers share a shortcut's adder");
  static_assert(Config::kLoadPixels <= kPixels, "a load takes the pixel lanes' way into the banks");
  using Sum = Int<Config::kSumBits>;
  using MapWord = typename Config::MapWord;

  // These three keep their contents from one group to the next.
  static Array<MapWord, Config::kBanks, Config::kMapDepth> maps;
#pragma HLS array_partition variable=maps type=complete dim=1
  place(maps, typename Config::MapPlace());
  static Array<typename Config::WeightSlice, Config::kRingSlices, Config::kRingDepth> ring;
#pragma HLS array_partition variable=ring type=complete dim=1
  place(ring, typename Config::RingPlace());
  static Array<Int<Config::kLookupBits>, Config::kLookupCopies, Config::kLookupSlots * Config::kLookupDepth> lookups;
#pragma HLS array_partition variable=lookups type=complete dim=1
  place(lookups, typename Config::LookupPlace());
  Array<typename Config::BufferWord, Config::kBufferDepth> buffer;
  place(buffer, typename Config::BufferPlace());

  Array<Int<8>, kChannels * kChannels> arriving;
  place(arriving, InRegisters());
  Array<Sum, kPixels, kChannels> sums;
  place(sums, InRegisters());
  Array<Sum, kPixels, kParts, kPartChannels> shadow_sums;  // the last position's, while the next one's grow
  place(shadow_sums, InRegisters());
  Array<Int<Config::kShortcutInBits>, kPixels, kParts, kPartChannels> shortcuts, shadow_shortcuts;
  place(shortcuts, InRegisters());
  place(shadow_shortcuts, InRegisters());
  Array<TableEntry<Config>, kParts, kPartChannels> table, shadow_table;
  place(table, InWideRegisters());
  place(shadow_table, InWideRegisters());
  Array<Int<Config::kCodeBits>, kPixels, kChannels> codes;
  place(codes, InRegisters());
  Array<Int<Config::kBits>, kPixels, kChannels> high_plane;  // of wide codes, while the next ones come in
  place(high_plane, InRegisters());
  Array<Int<Config::kTotalBits>, kPixels> totals;  // of a reduction
  place(totals, InRegisters());
  NextPass<Config> next;

passes:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMaxPasses
    Pass<Config> pass;
#pragma HLS array_partition variable=pass type=complete dim=1
    next.copy_to(pass);
    more = pass[kIterations] != 0;
    if (Config::kLookups) read_lookup<Config>(queue, pass, lookups);

    Column origins[kLanes];
#pragma HLS array_partition variable=origins type=complete dim=1
    lane_origins<Config>(pass, origins);

    PositionCounters<Config> position(pass);
    StepCounters<Config> step(pass);
    RingReader<Config> word(pass);
    RateLimiter step_rate(pass[kStepCount], pass[kStepIdle]), load_rate(pass[kLoadCount], pass[kLoadIdle]);
    RateLimiter weight_rate(pass[kWeightCount], pass[kWeightIdle]);
    Counter<Config::kSliceBeats> weight_beat;
    Index<Config::kCountBits> blocks_left = pass[kOutBlocks];
    Index<bits_for(kParts * Config::kTurns)> drain_wait = 0;
    bool shortcut_due = Config::kShortcuts && pass[kHasShortcut];
    bool opens_sums = true, high = false;  // whether the next step reads a high plane
    Index<bits_for(kRingMask)> ring_address = pass[kRingWriteAddress];
    Index<bits_for(Config::kBufferDepth)> buffer_address = pass[kBufferAddress];
    // The position whose sums are in the shadow registers.
    bool draining = false, shadow_ends_position = true, opens_totals = true;
    Counter<kParts> part;
    Counter<Config::kTurns> turn;
    const bool takes_turns = Config::kTurns > 1 && pass[kHasShortcut];
    // Where its codes go; and the same of the position that was finished one iteration ago, and two.
    Placement<Config> shadow, finished, finished_high;
    const int out_plane_step = extra_field<Config>(pass, Config::kPlanes, kPlaneStepOut);
    const bool wide_input = plane_step<Config>(pass, false) != 0, wide_shortcut = plane_step<Config>(pass, true) != 0;
    const bool stages = extra_field<Config>(pass, Config::kStagedWeights, kStages);
    const bool drains_blocks = extra_field<Config>(pass, Config::kReductions, kDrainsBlocks);
    const bool makes_codes = pass[kTag] == kOnlyBranch || pass[kTag] == kLastBranch;
    // An empty input stalls every DSP within the cycle, so whether an iteration reads comes straight from registers:
    // these, the rate limiters and the countdowns.
    bool store_is_due = false, low_is_due = false, high_is_due = false;
    Countdown<Config::kFieldBits - 1> until_next(pass[kIterations] - Config::kPassInstructions);

  iterations:
    for (Countdown<Config::kFieldBits - 1> left(pass[kIterations]); left.pending(); left.step()) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=1 max=Config::kMaxIterations
#pragma HLS dependence variable=maps type=inter false
#pragma HLS dependence variable=maps type=intra false
#pragma HLS dependence variable=ring type=inter false
#pragma HLS dependence variable=ring type=intra false
#pragma HLS dependence variable=buffer type=inter false
      if (until_next.pending()) {
        until_next.step();
      } else {
        next.shift_in(pop(queue));
      }

      // The banks' write ports take a position's codes, or else words from external memory. The codes are read
      // from their registers, so that no multiplexer for their next values lies in the way.
      MapWord written[kPixels];
#pragma HLS array_partition variable=written type=complete dim=1
      const bool codes_use_ports = high_is_due || low_is_due;
      int write_address = finished.address, write_bank = finished.bank, write_count = 0;
      if (store_is_due) push(out, stored_position<Config>(codes));
      if (codes_use_ports) write_count = high_is_due ? finished_high.pixels : finished.pixels;
      if (codes_use_ports) plane_words<Config>(codes, high_plane, high_is_due, written);
      if (high_is_due) {
        write_address = finished_high.address;
        write_bank = finished_high.bank;
      }
      high_is_due = low_is_due && out_plane_step != 0;
      finished_high = finished;
      finished_high.address = static_cast<int>(finished.address) + out_plane_step;
      finished = shadow;

      bool finishes = false;
      if (draining) {
        drain_part<Config>(pass, shadow_sums, shadow_shortcuts, shadow_table, part.value(), turn.value(), buffer,
                           buffer_address, totals, opens_totals, lookups, codes);
        const bool part_ends = turn.step_unless(!takes_turns || turn.last());
        if (part_ends && pass[kTag] != kOnlyBranch) ++buffer_address;
        draining = !(part_ends && part.step());
        opens_totals = !draining && shadow_ends_position;
        finishes = opens_totals && makes_codes;
      }
      store_is_due = finishes && pass[kStores];
      low_is_due = finishes && !pass[kStores];
      if (!codes_use_ports && load_rate.tick()) {
        const Load<Config> load = pop(loads);
        for (int lane = 0; lane < Config::kLoadPixels * kChannels; ++lane) {
#pragma HLS unroll
          written[lane / kChannels].lane[lane % kChannels] = load.lane[lane];
        }
        write_address = load.address;
        write_bank = load.bank;
        write_count = load.from_frame ? Config::kLoadPixels : 1;
      }
      if (write_count != 0) write_lanes<Config>(maps, write_address, write_bank, write_count, written);

      // No weights arrive from memory during a pass that stages them.
      Int<8> gathered[kChannels * kChannels];
#pragma HLS array_partition variable=gathered type=complete dim=1
      bool gathers = weight_rate.tick(), completes_word = false;
      if (gathers) {
        receive_weights<Config, 0>(arriving, gathered, weight_ports...);
        completes_word = weight_beat.step();
      }

      // The steps are spread over the whole pass too. Results that came all at its start would wait for the writer,
      // and hold up the loads meanwhile.
      const bool steps = step_rate.tick();
      if (steps && drain_wait != 0) {
        --drain_wait;
      } else if (steps && blocks_left != 0) {
        const bool has_weights = pass[kMode] == kDense || pass[kMode] == kDepthwise;
        const bool skips = position.skips_top() || position.skips_bottom();
        Int<8> bytes[kChannels * kChannels];
#pragma HLS array_partition variable=bytes type=complete dim=1
        if (has_weights) read_ring<Config>(ring, word.address(pass, position.skips_top()), bytes);
        MapWord words[kLanes];
#pragma HLS array_partition variable=words type=complete dim=1
        if (word.table_words() == 0) read_step<Config>(maps, pass, origins, position, step, shortcut_due, high, words);

        if (word.table_words() != 0) {
          fill_table<Config>(bytes, word.table_words(), table);
          word.step_table();
        } else {
          const bool multiplies = has_weights && !shortcut_due;
          Sum shares[kPixels][kChannels];
#pragma HLS array_partition variable=shares type=complete dim=0
          if (multiplies) {
            Int<Config::kWeightBits> weights[kChannels * kChannels];
#pragma HLS array_partition variable=weights type=complete dim=1
            word.pick_weights(pass, bytes, weights);
            multiply_block<Config>(words, weights, Config::kDepthwiseLayers && pass[kMode] == kDepthwise, shares);
          }
          if (stages) {
            stage_weights<Config>(arriving, words, extra_field<Config>(pass, Config::kStagedWeights, kClampsStaged), gathered);
            gathers = true;
            completes_word = step.ends_kernel_row(pass);
          }
          const bool high_follows = !high && (shortcut_due ? wide_shortcut : wide_input);
          const bool moves_on = !high_follows && !shortcut_due;
          const bool jumps = skips && step.ends_shortened_block(pass);
          const bool last = moves_on && step.step(pass, skips);
          const bool drains = !stages && (last || (moves_on && drains_blocks));
          if (drains) latch_operands<Config>(position, table, shortcuts, shadow_table, shadow_shortcuts);
          // A shortcut goes through the sums as well, before the position's own first step: that joins its planes.
          for (int pixel = 0; pixel < kPixels; ++pixel) {
#pragma HLS unroll
            for (int channel = 0; channel < kChannels; ++channel) {
#pragma HLS unroll
              const Sum share =
                  multiplies ? shares[pixel][channel] : own_share<Config>(words, pixel, channel, pass[kMode]);
              const Sum before = sums[pixel][channel];
              const Sum sum = accumulate<Config>(before, raised_share<Config>(share, high), opens_sums && !high,
                                                 pass[kMode] == kMaxOfTaps);
              sums[pixel][channel] = sum;
              const int own_part = channel / kPartChannels, lane = channel % kPartChannels;
              if (shortcut_due) shortcuts[pixel][own_part][lane] = low_bits<Config::kShortcutInBits, Config::kSumBits>(sum);
              if (drains) shadow_sums[pixel][own_part][lane] = sum;
            }
          }
          if (drains) {
            const Column destination = position.destination(pass);
            shadow.address = destination.offset;
            shadow.bank = destination.bank;
            shadow.pixels = position.pixels(pass);
            shadow_ends_position = !Config::kReductions || last;
            draining = true;
            drain_wait = pass[kDrainWait];
          }
          const bool block_ends = last && position.step(pass);
          if (block_ends) --blocks_left;
          if (moves_on) {
            word.step(pass, jumps, last, block_ends);
            opens_sums = drains;
          }
          if (!high_follows) shortcut_due = Config::kShortcuts && last && pass[kHasShortcut];
          high = high_follows;
        }
      }

      if (gathers) keep_weights<Config>(gathered, arriving, completes_word, ring, ring_address);
      if (completes_word) ring_address = (static_cast<int>(ring_address) + 1) & kRingMask;
    }
  }
}

}  // namespace convloom

#endif
