// The processes at the memory ports. An instruction for maps or frames is a 3D transfer: planes of lines of words.
// Within a burst the accesses are consecutive and unconditional. No nest is flattened: the tool would multiply
// its bounds on DSPs, and lose the bursts.
// Cycles: one for each word, after the memory's latency for each burst.
#ifndef CONVLOOM_ENGINE_BURSTS_HPP
#define CONVLOOM_ENGINE_BURSTS_HPP

#include "dispatch.hpp"

namespace convloom {

// Gathers kBeatWords words into each beat. Frames hold unsigned values, as a camera writes them, and taking off
// half the range makes them codes. Maps and weights are two's complement.
template <typename Config, typename Port>
void read_burst(const Word<Port::kBusBits>* memory, int first, int words, Stream<typename Port::Out>& out) {
#pragma HLS inline
  constexpr int kWordLanes = Port::kBusBits / Port::kValueBits;
  constexpr int kLanes = kWordLanes * Port::kBeatWords;
  constexpr int kHalf = 1 << ((Port::kUnsigned ? Port::kBits : Port::kValueBits) - 1);
  Array<Int<Port::kBits>, kLanes> gathered;
  place(gathered, InRegisters());
  Counter<Port::kBeatWords> part;
read_words:
  for (int i = 0; i < words; ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_flatten off
#pragma HLS loop_tripcount min=1 max=Port::kWords
    const Word<Port::kBusBits> word = memory[first + i];
    typename Port::Out beat;
    for (int lane = 0; lane < kLanes - kWordLanes; ++lane) {
#pragma HLS unroll
      beat.lane[lane] = gathered[lane + kWordLanes];
    }
    for (int lane = 0; lane < kWordLanes; ++lane) {
#pragma HLS unroll
      const int bits = get_field<Port::kValueBits, Port::kBusBits>(word, lane);
      beat.lane[kLanes - kWordLanes + lane] = (Port::kUnsigned ? bits : bits ^ kHalf) - kHalf;
    }
    for (int lane = kWordLanes; lane < kLanes; ++lane) {
#pragma HLS unroll
      gathered[lane] = beat.lane[lane];
    }
    if (part.step()) push(out, beat);
  }
}

// `base` is the frame's first word. All frames use the same maps, whose base is 0.
template <typename Port, typename Config>
void read_bursts(const Word<Port::kBusBits>* memory, int base, Stream<Instruction<Config>>& queue,
                 Stream<typename Port::Out>& out) {
#pragma HLS inline off
read_instructions:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMaxPasses
    const Instruction<Config> transfer = pop(queue);
    more = field(transfer, kBurstWords) != 0;
    int plane_first = base + field(transfer, kFirstWord);
  read_planes:
    for (Count<Config> plane = 0; plane < field(transfer, kPlanes); ++plane) {
#pragma HLS pipeline off
#pragma HLS loop_flatten off
#pragma HLS loop_tripcount min=1 max=1<<Config::kCountBits
      int first = plane_first;
    read_lines:
      for (Count<Config> line = 0; line < field(transfer, kLines); ++line) {
#pragma HLS pipeline off
#pragma HLS loop_flatten off
#pragma HLS loop_tripcount min=1 max=1<<Config::kCountBits
        read_burst<Config, Port>(memory, first, field(transfer, kBurstWords), out);
        first += field(transfer, kLineStep);
      }
      plane_first += field(transfer, kPlaneStep);
    }
  }
}

// Weights lie in the order of their use, so an instruction is one burst.
template <typename Port, typename Config>
void read_weights(const Word<Port::kBusBits>* memory, Stream<Instruction<Config, kBurstFields>>& queue,
                  Stream<typename Port::Out>& out) {
#pragma HLS inline off
weight_instructions:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_flatten off
#pragma HLS loop_tripcount min=1 max=2
    const Instruction<Config, kBurstFields> burst = pop(queue);
    more = field(burst, kBurstWords) != 0;
    if (more) read_burst<Config, Port>(memory, field(burst, kFirstWord), field(burst, kBurstWords), out);
  }
}

// A map word may take several words of the bus: parts of its channels, or the two `planes` of a wide map.
template <typename Config, typename Port>
void write_burst(Stream<typename Config::Codes>& in, Word<Port::kBusBits>* memory, int first, int words,
                 bool planes) {
#pragma HLS inline
  constexpr int kWordLanes = Port::kBusBits / Port::kValueBits;
  Array<Int<Config::kOutBits>, Config::kChannels> left;
  place(left, InRegisters());
  Counter<Config::kChannels / kWordLanes> part;
  bool high = false;
write_words:
  for (int i = 0; i < words; ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_flatten off
#pragma HLS loop_tripcount min=1 max=Port::kWords
    typename Config::Codes codes;
    const bool starts_word = part.first() && !high;
    if (starts_word) {
      codes = pop(in);
    } else {
      for (int lane = 0; lane < Config::kChannels; ++lane) {
#pragma HLS unroll
        codes.lane[lane] = left[(lane + kWordLanes) % Config::kChannels];
      }
    }
    Word<Port::kBusBits> word = 0;
    for (int lane = 0; lane < Config::kChannels; ++lane) {
#pragma HLS unroll
      const int code = static_cast<int>(codes.lane[lane]);
      if (lane < kWordLanes) set_field<Port::kValueBits, Port::kBusBits>(word, lane, high ? code >> kPlaneBits : code);
      left[lane] = codes.lane[lane];
    }
    memory[first + i] = word;
    part.step();
    high = planes && !high;
  }
}

template <typename Config, typename MapsPort, typename ResultsPort>
void write_bursts(Stream<Instruction<Config>>& queue, Stream<typename Config::Codes>& in,
                  Word<MapsPort::kBusBits>* maps, Word<ResultsPort::kBusBits>* results, int results_base) {
#pragma HLS inline off
write_instructions:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMaxPasses
    const Instruction<Config> transfer = pop(queue);
    more = field(transfer, kBurstWords) != 0;
    int plane_first = field(transfer, kFirstWord);
  write_planes:
    for (Count<Config> plane = 0; plane < field(transfer, kPlanes); ++plane) {
#pragma HLS pipeline off
#pragma HLS loop_flatten off
#pragma HLS loop_tripcount min=1 max=1<<Config::kCountBits
      int first = plane_first;
    write_lines:
      for (Count<Config> line = 0; line < field(transfer, kLines); ++line) {
#pragma HLS pipeline off
#pragma HLS loop_flatten off
#pragma HLS loop_tripcount min=1 max=1<<Config::kCountBits
        if (field(transfer, kDestination) & kToResults) {
          write_burst<Config, ResultsPort>(in, results, results_base + first, field(transfer, kBurstWords), false);
        } else {
          const bool planes = Config::kPlanes && (field(transfer, kDestination) & kToWideMap);
          write_burst<Config, MapsPort>(in, maps, first, field(transfer, kBurstWords), planes);
        }
        first += field(transfer, kLineStep);
      }
      plane_first += field(transfer, kPlaneStep);
    }
  }
}

}  // namespace convloom

#endif
