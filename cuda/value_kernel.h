// The kernel that checks numbers on a GPU, as PTX, which the driver compiles for any GPU. It does
// what `common::Scan::add` does, for every `stride`th word, and changes nothing but its cells.
#pragma once

#include <cstdint>

namespace ranktrace::cuda {

// What one block of threads has found. It is in the host's memory, starts as zeros, and is written
// by one aligned store.
struct Cell {
  uint64_t digest;
  uint64_t
      outcome;  // From the lowest bit: 1 once written, whether there is a NaN, the first bad word.
};

inline constexpr const char* kValueKernelName = "ranktrace_check_values";

// A word that is cut short, or not aligned, is put together from its bytes.
inline constexpr const char* kValueKernel = R"(
.version 6.0
.target sm_50
.address_size 64

.visible .entry ranktrace_check_values(.param .u64 data_, .param .u64 bytes_, .param .u64 stride_,
    .param .u64 signs_, .param .u64 to_bad_, .param .u64 to_nan_, .param .u64 cells_) {
  .shared .align 8 .u64 block_first;
  .shared .align 8 .u32 block_sums[2];
  .reg .u64 data, bytes, stride, signs, to_bad, to_nan, cell;
  .reg .u64 index, offset, end, word, first, nans, a, b;
  .reg .u32 thread, block, low, high, sum_low, sum_high, x, y;
  .reg .pred is_leader, is_aligned, p;

  ld.param.u64 data, [data_];
  ld.param.u64 bytes, [bytes_];
  ld.param.u64 stride, [stride_];
  ld.param.u64 signs, [signs_];
  ld.param.u64 to_bad, [to_bad_];
  ld.param.u64 to_nan, [to_nan_];
  ld.param.u64 cell, [cells_];
  mov.u32 thread, %tid.x;
  mov.u32 block, %ctaid.x;
  mov.u32 x, %ntid.x;
  mov.u32 y, %nctaid.x;
  mad.lo.u32 low, block, x, thread;
  cvt.u64.u32 index, low;
  mul.lo.u64 index, index, stride;
  mul.wide.u32 a, x, y;
  mul.lo.u64 stride, stride, a;
  and.b64 a, data, 7;
  setp.eq.u64 is_aligned, a, 0;
  setp.eq.u32 is_leader, thread, 0;
  mov.u64 first, -1;
  mov.u64 nans, 0;
  mov.u32 sum_low, 0;
  mov.u32 sum_high, 0;
  @is_leader st.shared.u64 [block_first], first;
  @is_leader st.shared.u64 [block_sums], nans;
  bar.sync 0;

NEXT_WORD:
  shl.b64 offset, index, 3;
  setp.ge.u64 p, offset, bytes;
  @p bra COMBINE;
  add.u64 end, offset, 8;
  setp.le.and.u64 p, end, bytes, is_aligned;
  @!p bra BY_BYTES;
  add.u64 a, data, offset;
  ld.u64 word, [a];
  bra LOOK;
BY_BYTES:
  min.u64 end, end, bytes;
  mov.u64 word, 0;
NEXT_BYTE:
  sub.u64 end, end, 1;
  add.u64 a, data, end;
  ld.u8 b, [a];
  shl.b64 word, word, 8;
  or.b64 word, word, b;
  setp.gt.u64 p, end, offset;
  @p bra NEXT_BYTE;
LOOK:
  not.b64 a, signs;
  and.b64 a, a, word;
  add.u64 b, a, to_nan;
  or.b64 nans, nans, b;
  add.u64 b, a, to_bad;
  and.b64 b, b, signs;
  setp.ne.u64 p, b, 0;
  @p min.u64 first, first, index;
  mad.lo.u64 a, index, 0x9e3779b97f4a7c15, 0x9e3779b97f4a7c15;
  xor.b64 a, a, word;
  mov.b64 {x, y}, a;
  mul.wide.u32 a, x, y;
  mov.b64 {x, y}, a;
  mov.b64 {low, high}, word;
  add.u32 sum_low, sum_low, x;
  add.u32 sum_low, sum_low, high;
  add.u32 sum_high, sum_high, y;
  add.u32 sum_high, sum_high, low;
  add.u64 index, index, stride;
  bra NEXT_WORD;

COMBINE:
  red.shared.add.u32 [block_sums], sum_low;
  red.shared.add.u32 [block_sums+4], sum_high;
  setp.ne.u64 p, first, -1;
  @p red.shared.min.u64 [block_first], first;
  and.b64 nans, nans, signs;
  setp.ne.u64 p, nans, 0;
  bar.red.or.pred p, 0, p;
  @!is_leader ret;
  mad.wide.u32 cell, block, 16, cell;
  ld.shared.u64 a, [block_sums];
  ld.shared.u64 first, [block_first];
  shl.b64 first, first, 2;
  selp.u64 b, 3, 1, p;
  or.b64 first, first, b;
  st.v2.u64 [cell], {a, first};
  ret;
}
)";

}  // namespace ranktrace::cuda
