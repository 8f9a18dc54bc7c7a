// Map words on their way into and out of the compute process.
// Cycles: one for each load, and for each word that is stored.
#ifndef CONVLOOM_ENGINE_LOAD_STORE_HPP
#define CONVLOOM_ENGINE_LOAD_STORE_HPP

#include "dispatch.hpp"

namespace convloom {

// A map's word, or those of kLoadPixels neighbours in the frame, and their place in the map memory.
// A stream's struct may not hold another.
template <typename Config>
struct Load {
  Int<Config::kBits> lane[Config::kLoadPixels * Config::kChannels];
  Index<bits_for(Config::kBanks - 1)> bank;
  Index<bits_for(Config::kMapDepth - 1)> address;
  Index<1> from_frame;
};

template <typename Config>
using PixelCounter = RuntimeCounter<Config::kCountBits + bits_for(Config::kBanks - 1)>;

// Loads come block by block, then pixel by pixel, then vector by vector. The frame has several vectors, and so
// has a wide map: its two planes, which follow one another in the map memory.
template <typename Config>
void address_words(Stream<Instruction<Config>>& queue, Stream<typename Config::FrameWords>& frame,
                   Stream<typename Config::MapWord>& maps, Stream<Load<Config>>& out) {
#pragma HLS inline off
  constexpr int kAddressBits = bits_for(Config::kMapDepth), kLanes = Config::kLoadPixels * Config::kChannels;
address_instructions:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMaxPasses
    const Instruction<Config> instruction = pop(queue);
    more = field(instruction, kLoads) != 0;
    const bool from_frame = field(instruction, kFromFrame);
    RuntimeCounter<Config::kCountBits> vector;
    PixelCounter<Config> pixel;
    Counter<Config::kBanks> bank;
    Index<kAddressBits> address = field(instruction, kLoadAddress), vector_offset = 0;
    const int block_step = 1 + (Config::kPlanes && !from_frame ? field(instruction, kVectorStep) : 0);
  address_steps:
    for (Count<Config> i = 0; i < field(instruction, kLoads); ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=1 max=Config::kMapDepth*Config::kBanks
      typename Config::FrameWords words;  // of which a map fills only the first
      if (from_frame) {
        words = pop(frame);
      } else {
        const typename Config::MapWord word = pop(maps);
        for (int lane = 0; lane < Config::kChannels; ++lane) {
#pragma HLS unroll
          words.lane[lane] = word.lane[lane];
        }
      }
      Load<Config> load;
      for (int lane = 0; lane < kLanes; ++lane) {
#pragma HLS unroll
        load.lane[lane] = words.lane[lane];
      }
      load.bank = bank.value();
      load.address = static_cast<int>(address) + static_cast<int>(vector_offset);
      load.from_frame = from_frame;
      push(out, load);
      const bool moves_on = vector.step(field(instruction, kLastVector));
      vector_offset = moves_on ? 0 : static_cast<int>(vector_offset) + field(instruction, kVectorStep);
      if (moves_on && pixel.step(field(instruction, kLastLoad))) {
        bank.step_unless(true);
        address += block_step;
      } else if (moves_on && bank.turn(from_frame ? Config::kLoadPixels : 1)) {
        ++address;
      }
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
    PixelCounter<Config> column;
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
