// The first layer's input, rearranged so that few channels still fill the array's lanes. For each output pixel, kRows
// rows of its kernel are laid out channel first, then column, then row, in kVectors map words with zeros in the tail.
// Pixels beyond the picture are the pad value. With a kernel of one pixel this only makes map words.
//
// In:      chunks of kChunkPixels pixels. Each row starts on a new chunk.
// Out:     row, kLoadPixels output columns, vector.
// Cycles:  kSteps for each input row, and kColumns * (kVectors - 1) more for each output row; and one for
//          each strip. A step takes in kStride pixels.
// Storage: registers for a chunk and a window, and a line buffer for all of the kRows but the last.
#ifndef CONVLOOM_ENGINE_REARRANGE_HPP
#define CONVLOOM_ENGINE_REARRANGE_HPP

#include "../kernels/nv12.hpp"
#include "dispatch.hpp"

namespace convloom {

template <typename Config, typename Frame, typename Window>
typename Config::FrameWords pick_vector(const Window& window, int wanted) {
#pragma HLS inline
  constexpr int kLanes = Config::kLoadPixels * Config::kChannels, kColumnStride = Frame::kStride / Config::kLoadPixels;
  typename Config::FrameWords words;
  for (int lane = 0; lane < kLanes; ++lane) {
#pragma HLS unroll
    Int<Config::kBits> ways[Frame::kVectors];
#pragma HLS array_partition variable=ways type=complete dim=1
    for (int vector = 0; vector < Frame::kVectors; ++vector) {
#pragma HLS unroll
      const int index = vector * Config::kChannels + lane % Config::kChannels, tap = index / Frame::kPixelValues;
      const int column = lane / Config::kChannels * kColumnStride + tap % Frame::kKernel * Frame::kDilation;
      ways[vector] = 0;
      if (tap >= Frame::kRows * Frame::kKernel) continue;
      const Int<Frame::kBits> value = window[tap / Frame::kKernel][column * Frame::kPixelValues + index % Frame::kPixelValues];
      ways[vector] = value;
    }
    words.lane[lane] = ways[wanted];
  }
  return words;
}

template <typename Frame>
Int<Frame::kBits> pad_value(int lane) {
#pragma HLS inline
  const int channel = lane % Frame::kPixelValues;
  const int fill0 = Frame::kFill0, fill1 = Frame::kFill1, fill2 = Frame::kFill2, fill3 = Frame::kFill3;
  return channel == 0 ? fill0 : channel == 1 ? fill1 : channel == 2 ? fill2 : fill3;
}

// The input rows of one strip of output rows. Those above and below the picture are not read, nor those
// that the line buffer still holds if the strip `continues` the one before.
template <typename Frame>
class StripRows {
 public:
  StripRows(int above, int inside, bool continues)
      : above_(above), inside_(inside), to_output_((continues ? Frame::kRowStride : Frame::kRows) - 1), is_first_(!continues) {
#pragma HLS inline
  }

  bool is_inside() const {
#pragma HLS inline
    return Frame::kRows == 1 || (above_ == 0 && inside_ != 0);
  }

  bool completes_kernel() const {
#pragma HLS inline
    return Frame::kRows == 1 || to_output_ == 0;
  }

  bool is_first() const {
#pragma HLS inline
    return is_first_;
  }

  void step() {
#pragma HLS inline
    if (Frame::kRows == 1) return;
    if (is_inside()) --inside_;
    if (above_ != 0) --above_;
    to_output_ = completes_kernel() ? Frame::kRowStride - 1 : static_cast<int>(to_output_) - 1;
    is_first_ = false;
  }

 private:
  Index<bits_for(Frame::kRows)> above_;
  Index<bits_for(Frame::kHeight)> inside_;
  Index<bits_for(larger(Frame::kRows, Frame::kRowStride))> to_output_;
  bool is_first_;
};

template <typename Frame, typename Config, typename... Planes>
void rearrange(Stream<Instruction<Config, kRearrangeFields>>& queue, Stream<typename Config::FrameWords>& out,
               Planes&... planes) {
#pragma HLS inline off
  constexpr int kRows = Frame::kRows, kSteps = Frame::kSteps, kStepLanes = Frame::kStride * Frame::kPixelValues;
  constexpr int kChunkLanes = Frame::kChunkPixels * Frame::kPixelValues;
  constexpr int kWindowLanes = Frame::kWindowPixels * Frame::kPixelValues, kLineLanes = larger(kRows - 1, 1) * kStepLanes;
  constexpr int kWholeSteps = Frame::kWidth / Frame::kStride;
  static_assert(kChunkLanes % kStepLanes == 0 && kWindowLanes >= kStepLanes, "a step must divide a chunk and fit the window");
  using Value = Int<Frame::kBits>;
  using LineWord = Beat<Frame::kBits, kLineLanes>;

  Array<Value, kChunkLanes> chunk;
  place(chunk, InRegisters());
  Array<Value, kRows, kWindowLanes> window;
  place(window, InRegisters());
  Array<LineWord, (kRows > 1 ? kSteps : 1)> lines;
  place(lines, typename Frame::LinesPlace());
  Counter<Frame::kVectors> vector;
  Counter<kChunkLanes / kStepLanes> chunk_step;
  Counter<kSteps> step;
  bool is_complete = false;

rearrange_instructions:
  for (bool more = true; more;) {
#pragma HLS pipeline off
#pragma HLS loop_tripcount min=1 max=Config::kMaxPasses
    const Instruction<Config, kRearrangeFields> strip = pop(queue);
    const int cycles = field(strip, kRearrangeCycles);
    more = cycles != 0;
    StripRows<Frame> rows(kRows > 1 ? field(strip, kRowsAbove) : 0, kRows > 1 ? field(strip, kRowsInside) : 0,
                          field(strip, kContinuesStrip) & 1);
    Countdown<Config::kFieldBits - 1> until_last(cycles - 1);
  rearrange_steps:
    for (Count<Config> i = 0; i < cycles; ++i) {
#pragma HLS pipeline II=1 style=flp
#pragma HLS loop_tripcount min=1 max=Frame::kCycles
#pragma HLS dependence variable=lines type=inter direction=RAW true distance=kSteps
      // The window is read from its registers, an iteration after the step that completed it.
      if (is_complete) push(out, pick_vector<Config, Frame>(window, vector.value()));
      const bool is_free = vector.step_unless(!is_complete || vector.last());
      if (is_free) is_complete = false;
      if (is_free && until_last.pending()) {
        is_complete = rows.completes_kernel() && step.value() >= Frame::kLead && step.value() < Frame::kLead + Frame::kColumns;
        const bool reads = rows.is_inside();
        typename Frame::Chunk pixels;
        if (chunk_step.first() && step.value() < Frame::kInputSteps && reads) {
          pixels = next_chunk<typename Frame::Chunk, Frame::kChunkPixels>(planes...);
        } else {
          for (int lane = 0; lane < kChunkLanes; ++lane) {
#pragma HLS unroll
            pixels.lane[lane] = chunk[(lane + kStepLanes) % kChunkLanes];
          }
        }
        for (int lane = 0; lane < kChunkLanes; ++lane) {
#pragma HLS unroll
          chunk[lane] = pixels.lane[lane];
        }
        LineWord above, kept;  // what stands above a first row is never used
        if (kRows > 1 && !rows.is_first()) above = lines[step.value()];
        for (int row = 0; row < kRows; ++row) {
#pragma HLS unroll
          for (int lane = 0; lane < kWindowLanes - kStepLanes; ++lane) {
#pragma HLS unroll
            const Value later = window[row][lane + kStepLanes];
            // Earlier lanes have left the window again before the row's first column is due.
            const bool pads = lane >= Frame::kLead * kStepLanes && step.first();
            window[row][lane] = pads ? pad_value<Frame>(lane) : later;
          }
          for (int lane = 0; lane < kStepLanes; ++lane) {
#pragma HLS unroll
            const bool inside = step.value() < kWholeSteps + (lane / Frame::kPixelValues < Frame::kWidth % Frame::kStride);
            Value value = (inside & reads) ? pixels.lane[lane] : pad_value<Frame>(lane);
            if (row + 1 < kRows) value = above.lane[row * kStepLanes + lane];
            if (row > 0) kept.lane[(row - 1) * kStepLanes + lane] = value;
            window[row][kWindowLanes - kStepLanes + lane] = value;
          }
        }
        if (kRows > 1) lines[step.value()] = kept;
        const bool row_ends = step.step();
        chunk_step.step_unless(row_ends || chunk_step.last());
        if (row_ends) rows.step();
      }
      if (until_last.pending()) until_last.step();
    }
  }
}

}  // namespace convloom

#endif
