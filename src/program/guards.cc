#include "program/guards.h"

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace hexglass {
namespace {

std::vector<Guard> float_and_integer_guards() {
  return {
      {"conv_one_window", "v68 to v81", "2.49 to 2.51",
       "Conv1d of 3 steps with 3 filters and a single window gives other values, or crashes",
       "Takes the window for one pixel"},
      {"conv_pad_past_kernel", "v68 to v81", "2.49 to 2.51",
       "A Conv with a window that lies wholly in its padding gives other values, or crashes", "Pads the image first"},
      {"depthwise_stride_gaps", "v68 to v81", "2.49 to 2.51",
       "A depthwise Conv of 1 × 1 with strides of 3 gives other values", "Drops the elements that no window reads"},
      {"long_dilated_depthwise", "v73 to v81", "2.49 to 2.51",
       "A depthwise Conv of 9 or more, with a dilation of 2 and a bias, gives 2 dB", "Puts the gaps into the kernel"},
      {"short_padded_line", "v68 to v81", "2.49 to 2.51",
       "Conv1d(kernel 7, pads 3) on 16 steps gives 4 dB, as does any whose length 8 divides and whose pads exceed an "
       "eighth of it",
       "Pads the line first"},
      {"tanh_as_activation", "v73 to v81", "2.49 to 2.51",
       "Tanh straight after a Conv, a product or a sum is 3% low on small values", "Clamps where Tanh is flat"},
      {"sigmoid_as_activation", "v73 to v81", "2.49 to 2.51",
       "Sigmoid straight after a Conv, a product or a sum is up to 0.004 off, which leaves EfficientNet-B0 at 23 dB. "
       "After a sum that broadcasts it can crash",
       "Clamps where Sigmoid is flat"},
      {"depthwise_9_by_9", "v73 to v81", "2.50, 2.51",
       "A depthwise Conv of 9 × 9 with strides of 2 and 32 channels gives 0 dB",
       "Adds a column of zeros to the kernel"},
      {"tiled_gather_elements", "v68 to v81", "2.49 to 2.51",
       "GatherElements from [4, 128, 512] is right only for the first of the 4", "Looks up in the flattened tensor"},
      {"gather_cube_of_indices", "v68 to v81", "2.49 to 2.51",
       "Gather from [1000] with indices [6, 128, 16] is right only for the first 16 rows", "Flattens the indices"},
      {"depthwise_last_channels", "v73 to v81", "2.49 to 2.51",
       "A depthwise Conv of 257 or 258 channels, or 256 more, gets the last one or two wrong", "Cuts it in two"},
      {"turned_convolution", "v68 to v81", "2.49 to 2.51",
       "A padded Conv1d whose steps then come first, or are cut into rows, takes that shape, but its padding does not",
       "Flattens and shields its result"},
      {"spread_pixel", "v68 to v81", "2.49 to 2.51",
       "A Reshape that cuts a Conv's one pixel into as many as it reads moves before the Conv",
       "Negates before and after the Reshape"},
      {"pool_oblong_stride", "v68 to v81", "2.49 to 2.51",
       "MaxPool of 2 × 1 with strides of 2 crashes, as do other oblong kernels",
       "Pools from slices, or pools every column and drops half"},
      {"pool_unusual_padding", "v68 to v81", "2.49 to 2.51",
       "An average of 4 × 4 with pads 0, 1, 1, 1 gives other values, as do others that are not centred",
       "Pads the image first"},
      {"pool_padded_zeros", "v68 to v81", "2.49 to 2.51",
       "A padded average of one channel, of one row, or with strides above 2 gives zeros", "Pads the image first"},
      {"pool_uneven_strides", "v68 to v81", "2.49 to 2.51",
       "An average of 9 × 4 with strides of 1 and 4 gives 5 dB, and one of 9 × 9 with strides of 2 gives 11",
       "Pools one axis at a time"},
      {"narrow_pool", "v68 to v81", "2.49 to 2.51",
       "An average of 2 × 2 over [1, 8, 17, 9], in single steps, gives other values", "Pools the transposed image"},
      {"slice_of_pool", "v68 to v81", "2.49 to 2.51",
       "A Slice of the later rows of an average pool moves before the pool, and takes the wrong rows", "A shield"},
      {"edge_padding", "v68 to v81", "2.49 to 2.51", "Pad of [1, 3, 20, 20] in the mode edge gives zeros",
       "Joins copies of the edges"},
      {"padding_without_left", "v68 to v81", "2.49 to 2.51",
       "Pad of [1, 3, 5, 9] with zeros below and on the right, but none on the left, gives other values there",
       "Joins zeros"},
      {"resize_last_column", "v68 to v81", "2.49 to 2.51",
       "Linear, asymmetric Resize of a width of 1, 5, 9 and so on, by 2, 4 or 8, reads past the last column",
       "Repeats that column first"},
      {"rms_norm_of_image", "v68 to v81", "2.49 to 2.51",
       "RmsNorm of [10, 4, 64] gives 6 dB, and that of [2, 16, 32] arbitrary numbers", "Normalises a matrix of rows"},
      {"rms_norm_bias", "v68 to v81", "2.49 to 2.51", "RmsNorm ignores its bias", "Adds it afterwards"},
      {"broadcast_before_norm", "v68 to v81", "2.51",
       "Positions that are added to a batch of 2 to 7 before a LayerNorm are right for the first only, if the tokens "
       "are a multiple of 8. So is a product",
       "Repeats them for the batch"},
      {"stacked_images", "v73 to v81", "2.51",
       "A sum of [1, 8, 4, C] that is reshaped into two images gives an unpadded average the wrong rows. An unpadded "
       "convolution of 3 × 3 crashes the compiler",
       "A shield, on each image's pixels in one row"},
      {"absorbed_border", "v68 to v81", "2.49 to 2.51",
       "The zeros that `short_padded_line` joins to a line become its padding again. So do other borders, with which "
       "some windows and int32 ops are wrong",
       "A shield"},
      {"product_between_reshapes", "v68 to v81", "2.49 to 2.51",
       "In [192] → [16, 12] → MatMul → [16, 1, 1, 32], both Reshapes are dropped", "A shield"},
      {"product_of_lines", "v68 to v81", "2.49 to 2.51",
       "MatMul of [2, 1, 33, 2] and constant [2, 8] becomes a convolution that gives other values", "A shield"},
      {"row_as_bias", "v68 to v81", "2.49 to 2.51",
       "A row of 4 that is added to a MatMul of one column becomes its bias", "A shield"},
      {"offsets_then_gain", "v69 to v81", "2.49 to 2.51", "In (x + offsets) × 0.7, the first offset stands for all",
       "Puts the offsets on the left"},
      {"simplified_sum", "v73 to v81", "2.49 to 2.51",
       "(a − b) + b in integers, or a slice that is added to itself, becomes something else", "A shield"},
      {"reshaped_broadcast", "v68 to v81", "2.49 to 2.51",
       "Mul of [2, 32] as [2, 4, 8, 1] and [2, 32] as [2, 4, 1, 8] loses its broadcast", "A shield"},
      {"tiled_column", "v68 to v81", "2.49 to 2.51",
       "In Sub([3, 1], Tile([3, 1]) to [3, 40]), the Tile is dropped. So it is before products, powers and some sums",
       "Tiles the result"},
      {"constant_sum", "v68 to v81", "2.49 to 2.51",
       "ReduceSum of 6,000 constants is rounded to FP16 after each of them", "Sums halves"},
      {"mask_overflow", "v81", "2.49 to 2.51",
       "Two masks of float-min add up to NaN, which Softmax takes for its largest input. Applied from v81 on",
       "Bounds each mask"},
      {"large_divisor", "v68 to v81", "2.49 to 2.51", "Div by a number above 2^14 gives zero",
       "Scales the divisor and the quotient"},
      {"log_of_zero", "v68 to v81", "2.49 to 2.51", "Log of 0 gives −7.6, which is more than that of 0.0001",
       "Takes that of FP16's smallest number"},
      {"exp_range", "v68 to v81", "2.49 to 2.51", "Exp beyond 88 either way gives arbitrary numbers",
       "Clips where FP16 ends"},
      {"atan_range", "v68 to v81", "2.49 to 2.51", "Atan above 2^15 overflows", "Clips at 2^14"},
      {"round_above_1024", "v68 to v81", "2.49 to 2.51", "Round adds one to the numbers from 1,024 to 2,047",
       "Leaves them, since they are whole"},
      {"first_quarter_slice", "v68 to v81", "2.49, 2.51",
       "The first quarter of rows of 4, 8, 16 or 32 loses its last row", "Takes a wider slice first"},
      {"slice_of_joined_rows", "v73 to v81", "2.49 to 2.51",
       "Slices of a Concat of rows of 32 floats are taken at the wrong rows", "A shield"},
      {"window_over_edges", "v73 to v81", "2.51",
       "A convolution reads the wrong rows of an image that is padded with its edges, on top and on the left",
       "A shield"},
      {"square_transpose", "v68 to v81", "2.49 to 2.51", "The Transpose of [1, 5, 1, 5] before a Reshape is dropped",
       "Transposes a matrix"},
      {"joined_windows", "v68 to v81", "2.49 to 2.51",
       "Reshape → Transpose → Reshape of [6, 3, 1, 2] is taken for joining windows, and mixes the lines", "A shield"},
      {"short_row_gather", "v68 to v81", "2.49 to 2.51", "Gather of 40 rows of 2 to 32 bytes mixes integers up",
       "Gathers columns"},
      {"merged_casts", "v68 to v81", "2.49 to 2.51",
       "A Cast of floats to int32 merges with the next Cast, and then does not truncate", "Adds zero between them"},
      {"wide_integer_ports", "v68 to v81", "2.49 to 2.51",
       "The Casts at the edges of Abs(int64[4096]) go through float32. Not applied to precompiled models",
       "The host converts"},
      {"slice_then_border", "v68 to v81", "2.49 to 2.51",
       "Rows 1 to 3 of [4, 6], padded with a row of zeros in front, get row 0 back", "A shield"},
      {"integer_division", "v68 to v81", "2.49 to 2.51", "Div of −77 by 2 becomes a shift, which gives −39",
       "Takes off the remainder first"},
      {"integer_sum", "v68 to v81", "2.49 to 2.51",
       "ReduceSum of int32 goes through float32, and loses digits beyond 2^24", "Sums halves"},
      {"integer_slice_step", "v68 to v81", "2.49 to 2.51", "A Slice of int32 with a step fails to compile", "Gathers"},
      {"integer_row_split", "v68 to v81", "2.49 to 2.51", "A Reshape of int32[64] to [2, 32] goes through float32",
       "Goes by way of a new axis"},
      {"integer_batch_concat", "v68 to v81", "2.49 to 2.51",
       "In a precompiled model, a Concat of int64[2, 4, 9, 1] and a constant fails to compile", "Joins rows"},
      {"large_border", "v68 to v81", "2.49 to 2.51",
       "A Concat with an int32 constant that is all 29,538,745 rounds it to float32",
       "Joins zeros, and adds the number"},
      {"merged_bounds", "v68 to v81", "2.49 to 2.51",
       "Min and then Max become one clamp, which loses the upper bound in 16 bits, and fails in int32 if the bounds "
       "meet",
       "A shield"},
      {"small_integer_round_trip", "v69 to v81", "2.49 to 2.51",
       "int32 → int16 → int32 becomes one conversion through FP16", "Keeps the int32"},
      {"int8_sign", "v68 to v81", "2.49 to 2.51", "An int8 that is moved and then cast is taken for unsigned",
       "Dequantises it, and moves no Cast to int8"},
      {"clamp_after_large_kernel", "v68, v69", "2.51",
       "A Relu is lost after a Conv of 9 × 9 with strides of 2 over three small images",
       "Flattens and shields the Conv's result"},
      {"sum_of_shifted_rows", "v73 to v81", "2.51",
       "The sum of two slices of a Concat of 2,000 rows, 4 rows apart, is wrong in its last rows, as in a CumSum",
       "A shield"},
      {"reversed_axes", "v68 to v81", "2.51",
       "A transposed [256, 12] as [1, 12, 4, 64] gives zeros when a Transpose reverses its axes",
       "Leaves the first axis out"},
      {"transposed_depthwise", "v68 to v81", "2.51",
       "A depthwise ConvTranspose of 5 × 5 with strides of 2 and 2 or 4 channels gives 11 dB, as do those of 6, 9 and "
       "10",
       "Adds columns of zeros to the kernel"},
      {"pool_of_scaled_border", "v68 to v81", "2.51",
       "An average of 7 × 7 over a padded image of 4 × 80 gives 7 dB if a Mul or a shield lies between",
       "Negates before and after the pool"},
  };
}

}  // namespace

const std::vector<Guard>& all_guards() {
  static const std::vector<Guard> kGuards = [] {
    std::vector<Guard> guards = float_and_integer_guards();
    std::ranges::copy(quantized_guards(), std::back_inserter(guards));
    return guards;
  }();
  return kGuards;
}

const Guard& guard_called(std::string_view id) {
  const auto found = std::ranges::find(all_guards(), id, &Guard::id);
  if (found != all_guards().end()) return *found;
  std::vector<std::string> ids;
  for (const Guard& guard : all_guards()) ids.emplace_back(guard.id);
  fail("there is no guard '{}'.{}", id, did_you_mean(id, ids));
}

}  // namespace hexglass
