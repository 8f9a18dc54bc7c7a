// Any pointwise function, as a table behind the requantizers. Each has its own copy, for the sake of the read port.
// The copies hold one function at a time.
// Cycles: one for each entry, when the function changes.
#ifndef CONVLOOM_ENGINE_LOOKUP_HPP
#define CONVLOOM_ENGINE_LOOKUP_HPP

#include "orders.hpp"

namespace convloom {

// Each order brings kOrderFields entries.
template <typename Config, typename Lookups>
void read_lookup(Stream<Order<Config>>& orders, int entries, Lookups& lookups) {
#pragma HLS inline
  Array<Int<Config::kFieldBits>, kOrderFields> left;
  place(left, InRegisters());
  Counter<kOrderFields> position;
read_entries:
  for (Count<Config> address = 0; address < entries; ++address) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=0 max=Config::kLookupDepth
    Order<Config> order;
    if (position.first()) {
      order = pop(orders);
    } else {
      for (int i = 0; i < kOrderFields; ++i) {
#pragma HLS unroll
        order.lane[i] = left[(i + 1) % kOrderFields];
      }
    }
    for (int i = 0; i < kOrderFields; ++i) {
#pragma HLS unroll
      left[i] = order.lane[i];
    }
    for (int copy = 0; copy < Config::kLookupCopies; ++copy) {
#pragma HLS unroll
      lookups[copy][static_cast<int>(address)] = low_bits<Config::kOutBits, Config::kFieldBits>(order.lane[0]);
    }
    position.step();
  }
}

}  // namespace convloom

#endif
