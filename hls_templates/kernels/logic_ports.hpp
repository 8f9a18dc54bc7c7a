// The pipeline of logic.hpp straight between two AXI4-Stream ports, with a frame and its result in one transfer each.
#ifndef CONVLOOM_LOGIC_PORTS_HPP
#define CONVLOOM_LOGIC_PORTS_HPP

#include "axis.hpp"
#include "logic.hpp"

namespace convloom {

template <int Bits, int FieldBits, int BusBits>
struct PortFormat {
  static constexpr int kBits = Bits, kFieldBits = FieldBits, kBusBits = BusBits, kLanes = BusBits / FieldBits;
  using In = Beat<kBits, kLanes>;
  using Out = In;
};

template <typename Config>
void run_logic_between_ports(Axis<Config::Source::kBusBits>& source, Axis<Config::Result::kBusBits>& result, int frames) {
#pragma HLS inline off
  using Source = typename Config::Source;
  using Result = typename Config::Result;
port_frames:
  for (FrameCount frame(frames); frame.pending(); frame.step()) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const Transfer<Source::kBusBits> received = pop(source);
    typename Result::In codes = filled<Result::kBits, Result::kLanes>(0);
    Config::Netlist::compute(word_to_beat<Source>(received.data), codes);
    push(result, transfer_of<Result>(codes, true));
  }
}

}  // namespace convloom

#endif
