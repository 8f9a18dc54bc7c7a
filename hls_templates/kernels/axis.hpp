// The two ends of a design with `interface: axis`: whole frames on AXI4-Stream ports, one word per cycle.
// Each frame starts on a word. Input is counted, so its TLAST is ignored. TLAST marks each result's last word.
// Cycles: kWords per frame.
#ifndef CONVLOOM_AXIS_HPP
#define CONVLOOM_AXIS_HPP

#include "bus.hpp"

#ifdef CONVLOOM_STAND_INS
#include <axis_stand_in.hpp>
#else
#include <ap_axi_sdata.h>

namespace convloom {

// Only this type gives a port its TLAST, and the tool refuses it on any stream inside the design.
template <int Bits>
using Transfer = ap_axiu<Bits, 0, 0, 0>;

template <int Bits>
using Axis = hls::stream<Transfer<Bits>>;

}  // namespace convloom
#endif

namespace convloom {

template <typename Config>
void receive(Axis<Config::kBusBits>& port, Stream<typename Config::Out>& out, int frames) {
#pragma HLS inline off
  Counter<Config::kWords> word;
receive_words:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    const Transfer<Config::kBusBits> transfer = pop(port);
    push(out, word_to_beat<Config>(transfer.data));
    if (word.step()) frame.step();
  }
}

template <typename Config>
Transfer<Config::kBusBits> transfer_of(const typename Config::In& beat, bool is_last) {
#pragma HLS inline
  Transfer<Config::kBusBits> transfer;
  transfer.data = beat_to_word<Config>(beat);
  transfer.keep = -1;
  transfer.strb = -1;
  transfer.last = is_last;
  return transfer;
}

template <typename Config>
void send(Stream<typename Config::In>& in, Axis<Config::kBusBits>& port, int frames) {
#pragma HLS inline off
  Counter<Config::kWords> word;
send_words:
  for (FrameCount frame(frames); frame.pending();) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=Config::kCycles max=Config::kCycles
    push(port, transfer_of<Config>(pop(in), word.last()));
    if (word.step()) frame.step();
  }
}

}  // namespace convloom

#endif
