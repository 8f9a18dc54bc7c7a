// Map words on their way into and out of the compute process.
// Cycles: one for each word.
#ifndef CONVLOOM_ENGINE_LOAD_STORE_HPP
#define CONVLOOM_ENGINE_LOAD_STORE_HPP

#include "dispatch.hpp"

namespace convloom {

// A word, and where it belongs in the map memory. A stream's struct may not hold another.
template <typename Config>
struct Load {
  Int<Config::kBits> lane[Config::kChannels];
  Index<bits_for(Config::kBanks - 1)> bank;
  Index<bits_for(Config::kMapDepth - 1)> address;
};

// Words come line by line, then column by column, then vector by vector. The frame has several vectors, and so
// has a wide map: its two planes, of which each has a line of its own.
template <typename Config>
void address_words(Stream<Instruction<Config>>& queue, Stream<typename Config::MapWord>& frame,
                   Stream<typename Config::MapWord>& maps, Stream<Load<Config>>& out) {
#pragma HLS inline off
  constexpr int kAddressBits = bits_for(Config::kMapDepth);
address_instructions:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMaxPasses
    const Instruction<Config> instruction = pop(queue);
    more = field(instruction, kLoadWords) != 0;
    RuntimeCounter<Config::kCountBits> vector, column;
    Counter<Config::kBanks> bank;
    Index<kAddressBits> address = field(instruction, kLoadAddress), vector_offset = 0;
    const int line_step = 1 + (Config::kPlanes && !field(instruction, kFromFrame) ? field(instruction, kVectorStep) : 0);
  address_steps:
    for (Count<Config> i = 0; i < field(instruction, kLoadWords); ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=1 max=Config::kMapDepth*Config::kBanks
      typename Config::MapWord word;
      if (field(instruction, kFromFrame)) {
        word = pop(frame);
      } else {
        word = pop(maps);
      }
      Load<Config> load;
      for (int lane = 0; lane < Config::kChannels; ++lane) {
#pragma HLS unroll
        load.lane[lane] = word.lane[lane];
      }
      load.bank = bank.value();
      load.address = static_cast<int>(address) + static_cast<int>(vector_offset);
      push(out, load);
      const bool next_column = vector.step(field(instruction, kLastVector));
      vector_offset = next_column ? 0 : static_cast<int>(vector_offset) + field(instruction, kVectorStep);
      const bool line_ends = next_column && column.step(field(instruction, kLastLoadColumn));
      if (next_column && bank.step_unless(line_ends || bank.last())) address += line_ends ? line_step : 1;
    }
  }
}

// Takes a position's pixels apart, and drops the lanes beyond the end of a row.
template <typename Config>
void serialize(Stream<Instruction<Config, kStoreFields>>& queue, Stream<typename Config::Position>& in,
               Stream<typename Config::Codes>& out) {
#pragma HLS inline off
  constexpr int kLanes = Config::kPixels * Config::kChannels;
  Array<Int<Config::kOutBits>, kLanes> left;
  place(left, InRegisters());
serialize_instructions:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMaxPasses
    const Instruction<Config, kStoreFields> instruction = pop(queue);
    more = field(instruction, kStoreWords) != 0;
    RuntimeCounter<Config::kCountBits> column;
    Counter<Config::kPixels> pixel;
  serialize_steps:
    for (Count<Config> i = 0; i < field(instruction, kStoreWords); ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=1 max=Config::kMapDepth*Config::kBanks
      typename Config::Position position;
      if (pixel.first()) {
        position = pop(in);
      } else {
        for (int lane = 0; lane < kLanes; ++lane) {
#pragma HLS unroll
          position.lane[lane] = left[(lane + Config::kChannels) % kLanes];
        }
      }
      typename Config::Codes codes;
      for (int lane = 0; lane < kLanes; ++lane) {
#pragma HLS unroll
        if (lane < Config::kChannels) codes.lane[lane] = position.lane[lane];
        left[lane] = position.lane[lane];
      }
      push(out, codes);
      const bool row_ends = column.step(field(instruction, kLastStoreColumn));
      pixel.step_unless(row_ends || pixel.value() == field(instruction, kLastStoreLane));
    }
  }
}

}  // namespace convloom

#endif
