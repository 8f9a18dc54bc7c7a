// The weight ring. A word has a byte for each of one step's weights, or a nibble for each of two steps'.
#ifndef CONVLOOM_ENGINE_RING_HPP
#define CONVLOOM_ENGINE_RING_HPP

#include "orders.hpp"

namespace convloom {

// Each port brings its own slice of a word of weights, in several beats.
template <typename Config, int Port, typename Arriving, typename Ring>
void take_weights(Arriving&, bool, Ring&, int) {
#pragma HLS inline
}

template <typename Config, int Port, typename Arriving, typename Ring, typename... Ports>
void take_weights(Arriving& arriving, bool completes, Ring& ring, int address,
                  Stream<typename Config::WeightBeat>& port, Ports&... later) {
#pragma HLS inline
  constexpr int kSliceLanes = Config::kChannels * Config::kChannels / Config::kWeightPorts;
  constexpr int kBeatLanes = kSliceLanes / Config::kSliceBeats;
  const typename Config::WeightBeat beat = pop(port);
  const typename Config::WeightSlice earlier = arriving[Port];
  typename Config::WeightSlice slice;
  for (int lane = 0; lane < kSliceLanes; ++lane) {
#pragma HLS unroll
    slice.lane[lane] = lane + kBeatLanes < kSliceLanes ? earlier.lane[(lane + kBeatLanes) % kSliceLanes]
                                                       : beat.lane[lane % kBeatLanes];
  }
  arriving[Port] = slice;
  if (completes) ring[Port][address] = slice;
  take_weights<Config, Port + 1>(arriving, completes, ring, address, later...);
}

template <typename Config, typename Ring, int Bytes>
void read_ring(const Ring& ring, int address, Int<8> (&bytes)[Bytes]) {
#pragma HLS inline
  constexpr int kSliceLanes = Bytes / Config::kWeightPorts;
  for (int port = 0; port < Config::kWeightPorts; ++port) {
#pragma HLS unroll
    const typename Config::WeightSlice slice = ring[port][address];
    for (int lane = 0; lane < kSliceLanes; ++lane) {
#pragma HLS unroll
      bytes[port * kSliceLanes + lane] = slice.lane[lane];
    }
  }
}

template <typename Config, int Weights>
void pick_weights(const Int<8> (&bytes)[Weights], bool nibbles, bool high, Int<Config::kWeightBits> (&weights)[Weights]) {
#pragma HLS inline
  for (int i = 0; i < Weights; ++i) {
#pragma HLS unroll
    const Int<4> nibble = high ? Int<4>(bytes[i] >> 4) : low_bits<4, 8>(bytes[i]);
    weights[i] = low_bits<Config::kWeightBits, 8>(nibbles ? Int<8>(nibble) : bytes[i]);
  }
}

}  // namespace convloom

#endif
