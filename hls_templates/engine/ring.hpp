// The weight ring. A word has a byte for each of one step's weights, or a nibble for each of two steps'.
// The weights come from external memory or, for a product of two activations, are staged from the map memory.
#ifndef CONVLOOM_ENGINE_RING_HPP
#define CONVLOOM_ENGINE_RING_HPP

#include "pass.hpp"

namespace convloom {

template <typename Config>
using WeightBytes = Int<8>[Config::kChannels * Config::kChannels];

// A word gathers in the `arriving` registers. These two give it as it is after one more part has shifted in.
// From memory, each port brings its own share of the bytes, in several beats.
template <typename Config, int Port, typename Arriving>
void receive_weights(const Arriving&, WeightBytes<Config>&) {
#pragma HLS inline
}

template <typename Config, int Port, typename Arriving, typename... Ports>
void receive_weights(const Arriving& arriving, WeightBytes<Config>& word, Stream<typename Config::WeightBeat>& port,
                     Ports&... later) {
#pragma HLS inline
  constexpr int kShare = Config::kChannels * Config::kChannels / Config::kWeightPorts;
  constexpr int kBeatLanes = kShare / Config::kSliceBeats, kKept = kShare - kBeatLanes;
  const typename Config::WeightBeat beat = pop(port);
  for (int lane = 0; lane < kKept; ++lane) {
#pragma HLS unroll
    word[Port * kShare + lane] = arriving[Port * kShare + kBeatLanes + lane];
  }
  for (int lane = 0; lane < kBeatLanes; ++lane) {
#pragma HLS unroll
    word[Port * kShare + kKept + lane] = beat.lane[lane];
  }
  receive_weights<Config, Port + 1>(arriving, word, later...);
}

// From a map, each of kStagedPixels pixels brings one output's weights.
// Without -128 a packed pair is one bit narrower, and its chain twice as long.
template <typename Config, typename Arriving, int Lanes>
void stage_weights(const Arriving& arriving, const typename Config::MapWord (&words)[Lanes], bool clamps,
                   WeightBytes<Config>& word) {
#pragma HLS inline
  constexpr int kChannels = Config::kChannels, kNew = Config::kStagedPixels * kChannels, kKept = kChannels * kChannels - kNew;
  for (int i = 0; i < kKept; ++i) {
#pragma HLS unroll
    word[i] = arriving[i + kNew];
  }
  for (int i = 0; i < kNew; ++i) {
#pragma HLS unroll
    const Int<8> code = low_bits<8, Config::kBits>(words[i / kChannels].lane[i % kChannels]);
    word[kKept + i] = code | Int<8>(clamps && code == -128);
  }
}

// The ring is kRingSlices memories side by side, so that none is wider than the tool allows.
template <typename Config, typename Arriving, typename Ring>
void keep_weights(const WeightBytes<Config>& word, Arriving& arriving, bool completes, Ring& ring, int address) {
#pragma HLS inline
  constexpr int kSliceLanes = Config::kChannels * Config::kChannels / Config::kRingSlices;
  for (int index = 0; index < Config::kRingSlices; ++index) {
#pragma HLS unroll
    typename Config::WeightSlice slice;
    for (int lane = 0; lane < kSliceLanes; ++lane) {
#pragma HLS unroll
      slice.lane[lane] = word[index * kSliceLanes + lane];
      arriving[index * kSliceLanes + lane] = word[index * kSliceLanes + lane];
    }
    if (completes) ring[index][address] = slice;
  }
}

template <typename Config, typename Ring>
void read_ring(const Ring& ring, int address, WeightBytes<Config>& word) {
#pragma HLS inline
  constexpr int kSliceLanes = Config::kChannels * Config::kChannels / Config::kRingSlices;
  for (int index = 0; index < Config::kRingSlices; ++index) {
#pragma HLS unroll
    const typename Config::WeightSlice slice = ring[index][address];
    for (int lane = 0; lane < kSliceLanes; ++lane) {
#pragma HLS unroll
      word[index * kSliceLanes + lane] = slice.lane[lane];
    }
  }
}

// The word that a pass reads: an output block's table once, and then its steps for each position.
template <typename Config>
class RingReader {
 public:
  explicit RingReader(const Pass<Config>& pass)
      : address_(pass[kWeightAddress]), first_step_(pass[kWeightAddress]), table_words_(pass[kTableWords]), high_(false) {
#pragma HLS inline
  }

  // Those of the table that are still to read.
  int table_words() const {
#pragma HLS inline
    return table_words_;
  }

  int address(const Pass<Config>& pass, bool skips_top) const {
#pragma HLS inline
    return ahead(skips_top && table_words() == 0 ? pass[kSkippedWords] : 0);
  }

  template <int Weights>
  void pick_weights(const Pass<Config>& pass, const Int<8> (&bytes)[Weights],
                    Int<Config::kWeightBits> (&weights)[Weights]) const {
#pragma HLS inline
    for (int i = 0; i < Weights; ++i) {
#pragma HLS unroll
      const Int<4> nibble = high_ ? Int<4>(bytes[i] >> 4) : low_bits<4, 8>(bytes[i]);
      weights[i] = low_bits<Config::kWeightBits, 8>(has_nibbles(pass) ? Int<8>(nibble) : bytes[i]);
    }
  }

  void step_table() {
#pragma HLS inline
    address_ = first_step_ = ahead(1);
    --table_words_;
  }

  // `jumps` over a skipped kernel row.
  void step(const Pass<Config>& pass, bool jumps, bool position_ends, bool block_ends) {
#pragma HLS inline
    const int next = jumps ? ahead(pass[kSkippedWords] + 1) : ahead(1);
    high_ = has_nibbles(pass) && !high_ && !position_ends;
    if (block_ends) {
      first_step_ = next;
      table_words_ = pass[kTableWords];
    }
    if (!high_) address_ = position_ends ? static_cast<int>(first_step_) : next;
  }

 private:
  static bool has_nibbles(const Pass<Config>& pass) {
#pragma HLS inline
    return Config::kNibbleLayers && (Config::kWeightBits <= 4 || pass[kNibbles]);
  }

  int ahead(int words) const {
#pragma HLS inline
    return (static_cast<int>(address_) + words) & (Config::kRingDepth - 1);
  }

  Index<bits_for(Config::kRingDepth - 1)> address_, first_step_;
  Index<bits_for(Config::kEntryBytes / Config::kChannels)> table_words_;
  bool high_;  // the nibble
};

}  // namespace convloom

#endif
