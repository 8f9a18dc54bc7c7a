// Map words on their way into and out of the compute process.
// Cycles: one for each word.
#ifndef CONVLOOM_ENGINE_WORDS_HPP
#define CONVLOOM_ENGINE_WORDS_HPP

#include "orders.hpp"

namespace convloom {

// A word, and where it belongs in the map memory. A stream's struct may not hold another.
template <typename Config>
struct Load {
  Int<Config::kBits> lane[Config::kChannels];
  Index<bits_for(Config::kBanks - 1)> bank;
  Index<bits_for(Config::kMapDepth - 1)> address;
};

enum LoadField { kLoadWords, kFromFrame, kLoadAddress, kLastLoadColumn, kLastVector, kVectorStep };

// Words come line by line, then column by column, then vector by vector. Only the frame has several vectors.
template <typename Config>
void address_words(Stream<Order<Config>>& orders, Stream<typename Config::MapWord>& frame,
                   Stream<typename Config::MapWord>& maps, Stream<Load<Config>>& out) {
#pragma HLS inline off
  constexpr int kAddressBits = bits_for(Config::kMapDepth);
address_orders:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMostPasses
    const Order<Config> order = pop(orders);
    more = field(order, kLoadWords) != 0;
    Turn<Config::kCountBits> vector, column;
    Counter<Config::kBanks> bank;
    Index<kAddressBits> address = field(order, kLoadAddress), vector_offset = 0;
  address_steps:
    for (Count<Config> i = 0; i < field(order, kLoadWords); ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=1 max=Config::kMapDepth*Config::kBanks
      typename Config::MapWord word;
      if (field(order, kFromFrame)) {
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
      const bool next_column = vector.step(field(order, kLastVector));
      vector_offset = next_column ? 0 : static_cast<int>(vector_offset) + field(order, kVectorStep);
      if (next_column && bank.step_unless(column.step(field(order, kLastLoadColumn)) || bank.last())) ++address;
    }
  }
}

enum StoreField { kStoreWords, kLastStoreColumn, kLastStoreLane, kStoreFields };

// Takes a position's pixels apart, and drops the lanes beyond the end of a row.
template <typename Config>
void serialize(Stream<Order<Config, kStoreFields>>& orders, Stream<typename Config::Position>& in,
               Stream<typename Config::Codes>& out) {
#pragma HLS inline off
  constexpr int kLanes = Config::kPixels * Config::kChannels;
  Array<Int<Config::kOutBits>, kLanes> left;
  place(left, InRegisters());
serialize_orders:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMostPasses
    const Order<Config, kStoreFields> order = pop(orders);
    more = field(order, kStoreWords) != 0;
    Turn<Config::kCountBits> column;
    Counter<Config::kPixels> pixel;
  serialize_steps:
    for (Count<Config> i = 0; i < field(order, kStoreWords); ++i) {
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
      const bool row_ends = column.step(field(order, kLastStoreColumn));
      pixel.step_unless(row_ends || pixel.value() == field(order, kLastStoreLane));
    }
  }
}

}  // namespace convloom

#endif
