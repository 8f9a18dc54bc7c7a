// The two ends of a design: whole frames from and to external memory, one bus word per cycle.
// Each frame starts on a word. The accesses are consecutive and unconditional, so they burst.
// Cycles: kWords per frame.
#ifndef CONVLOOM_BUS_HPP
#define CONVLOOM_BUS_HPP

#include "arithmetic.hpp"

namespace convloom {

// A burst needs its length beforehand. This runs once per call, so it is not worth a DSP.
template <int Words>
int count_words(int frames) {
#pragma HLS inline
  return static_cast<int>(multiply_in_luts<kFrameCountBits, bits_for(Words) + 1>(frames, Words));
}

// Frames arrive as unsigned values, as a camera writes them; taking off half the range makes them codes.
template <typename Config>
typename Config::Out word_to_beat(const Word<Config::kBusBits>& word) {
#pragma HLS inline
  typename Config::Out beat;
  for (int lane = 0; lane < Config::kBusBits / Config::kFieldBits; ++lane) {
#pragma HLS unroll
    beat.lane[lane] = get_field<Config::kFieldBits, Config::kBusBits>(word, lane) - (1 << (Config::kBits - 1));
  }
  return beat;
}

// Results leave as two's complement codes.
template <typename Config>
Word<Config::kBusBits> beat_to_word(const typename Config::In& beat) {
#pragma HLS inline
  Word<Config::kBusBits> word = 0;
  for (int lane = 0; lane < Config::kBusBits / Config::kFieldBits; ++lane) {
#pragma HLS unroll
    set_field<Config::kFieldBits, Config::kBusBits>(word, lane, static_cast<int>(beat.lane[lane]));
  }
  return word;
}

template <typename Config>
void load(const Word<Config::kBusBits>* memory, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  const int words = count_words<Config::kWords>(frames);
load_words:
  for (int i = 0; i < words; ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const Word<Config::kBusBits> word = memory[i];
    push(out, word_to_beat<Config>(word));
  }
}

template <typename Config>
void store(Stream<typename Config::In>& in, Word<Config::kBusBits>* memory, int frames) {
#pragma HLS inline off
  const int words = count_words<Config::kWords>(frames);
store_words:
  for (int i = 0; i < words; ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const typename Config::In beat = pop(in);
    const Word<Config::kBusBits> word = beat_to_word<Config>(beat);
    memory[i] = word;
  }
}

}  // namespace convloom

#endif
