// The lanes go in rounds of eight symbols, from 64 bits each. Bits and table entries take 32 bits a
// lane, in one register for the even lanes and one for the odd; all else takes 16, in one for all.
#include "jpeg/lanes.h"
#include "kernels/avx2/vectors.h"
#include "kernels/levels.h"

namespace ofpipe::avx2 {
namespace {

constexpr int kSteps = 8;
static_assert(kLanes == 16 && sizeof(Symbol) == 4);

inline __m256i all16(int value) { return _mm256_set1_epi16(static_cast<int16_t>(value)); }
inline __m256i all32(int value) { return _mm256_set1_epi32(value); }

inline __m256i low_words(__m256i even, __m256i odd) {
  return _mm256_blend_epi16(even, _mm256_slli_epi32(odd, 16), 0xAA);
}

inline __m256i high_words(__m256i even, __m256i odd) {
  return _mm256_blend_epi16(_mm256_srli_epi32(even, 16), odd, 0xAA);
}

// Neither this nor Bits uses the gather instruction, which is slow microcode on many processors.
[[gnu::always_inline]] inline void look_up(const Symbol* tables, __m256i indices, __m256i& even,
                                           __m256i& odd) {
  const __m128i low = low_half(indices), high = high_half(indices);
  const long long words[4] = {_mm_cvtsi128_si64(low), _mm_extract_epi64(low, 1),
                              _mm_cvtsi128_si64(high), _mm_extract_epi64(high, 1)};
  const auto entry = [&](int lane) {
    const size_t index = static_cast<uint64_t>(words[lane / 4]) >> (lane % 4 * 16) & 0xFFFF;
    return load<int>(tables + (index - kFirstIndex));
  };
  const auto eight = [&](int i) {
    return _mm256_setr_epi32(entry(i), entry(i + 2), entry(i + 4), entry(i + 6), entry(i + 8),
                             entry(i + 10), entry(i + 12), entry(i + 14));
  };
  even = eight(0), odd = eight(1);
}

// The next 64 bits of eight lanes, inverted.
struct Bits {
  __m256i high, low;

  [[gnu::always_inline]] Bits(const Lanes& lanes, __m256i positions) {
    alignas(32) uint32_t at[8];
    store32(at, _mm256_srli_epi32(_mm256_min_epu32(positions, all32(lanes.bit_count)), 3));
    const auto two = [&](int i) {
      return _mm_set_epi64x(load<int64_t>(lanes.scan + at[i + 1]),
                            load<int64_t>(lanes.scan + at[i]));
    };
    const auto four = [&](int i, __m256i skipped) {
      const __m128i swap = _mm_setr_epi8(7, 6, 5, 4, 3, 2, 1, 0, 15, 14, 13, 12, 11, 10, 9, 8);
      const __m256i words = _mm256_shuffle_epi8(_mm256_setr_m128i(two(i), two(i + 4)),
                                                _mm256_broadcastsi128_si256(swap));
      return _mm256_castsi256_ps(_mm256_sllv_epi64(_mm256_xor_si256(words, all32(-1)), skipped));
    };
    const __m256i skipped = _mm256_and_si256(positions, all32(7));
    const __m256 a = four(0, _mm256_unpacklo_epi32(skipped, all32(0)));
    const __m256 b = four(2, _mm256_unpackhi_epi32(skipped, all32(0)));
    high = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xDD));
    low = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
  }

  __m256i as_float() const {
    return _mm256_castps_si256(_mm256_cvtepi32_ps(_mm256_srli_epi32(high, 32 - kIndexedBits)));
  }

  // Shifts each symbol's bits out, and returns them.
  __m256i take(__m256i symbols) {
    const __m256i count = _mm256_and_si256(symbols, all32(0xFF));
    const __m256i rest = _mm256_sub_epi32(all32(32), count), taken = _mm256_srlv_epi32(high, rest);
    high = _mm256_or_si256(_mm256_sllv_epi32(high, count), _mm256_srlv_epi32(low, rest));
    low = _mm256_sllv_epi32(low, count);
    return taken;
  }
};

// The place goes to each lane's upper byte, which multiplies by TableChoice::kUnit.
inline __m256i table_starts(const TableChoice& choice, __m256i position, __m256i block_ended) {
  const __m256i turns = _mm256_mullo_epi16(_mm256_srai_epi16(position, 6), all16(choice.turn));
  const __m256i place = _mm256_or_si256(_mm256_srli_epi16(turns, 4), all16(0x80));
  const auto start = [&](const uint8_t* units) {
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load16(units)), place);
  };
  return _mm256_blendv_epi8(start(choice.within_block), start(choice.after_block), block_ended);
}

// From a register per step to the end of each lane's list.
template <class List>
[[gnu::always_inline]] inline void append(__m256i (&steps)[kSteps], const uint16_t* counts,
                                          List list_of) {
  transpose_words(steps);
  for (int lane = 0; lane < 8; ++lane) {
    store16(list_of(lane) + counts[lane], low_half(steps[lane]));
    store16(list_of(lane + 8) + counts[lane + 8], high_half(steps[lane]));
  }
}

// A lane that has run out of bits or reached its end goes on decoding nonsense, which is quicker
// than holding it back. Only the steps before that count. Returns the lanes that have stopped.
[[gnu::always_inline]] inline __m256i run_round(Lanes& lanes) {
  const __m256i even_start = load32(lanes.bits[0]), odd_start = load32(lanes.bits[1]);
  Bits even(lanes, even_start), odd(lanes, odd_start);
  __m256i room =
      _mm256_sub_epi16(all16(65), _mm256_and_si256(low_words(even_start, odd_start), all16(7)));
  __m256i last = load32(lanes.last), counted_last = last, used = all16(0), steps = all16(0);
  __m256i tables =
      table_starts(lanes.choice, last, _mm256_cmpeq_epi16(last, _mm256_or_si256(last, all16(63))));
  __m256i positions[kSteps], values[kSteps];
#pragma GCC unroll 8
  for (int step = 0; step < kSteps; ++step) {
    const __m256i index =
        _mm256_max_epi16(high_words(even.as_float(), odd.as_float()), all16(kFirstIndex));
    __m256i even_symbols, odd_symbols;
    look_up(lanes.tables, _mm256_add_epi16(index, tables), even_symbols, odd_symbols);
    const __m256i taken = low_words(even.take(even_symbols), odd.take(odd_symbols));
    values[step] = _mm256_sub_epi16(high_words(even_symbols, odd_symbols), taken);

    const __m256i fields = low_words(even_symbols, odd_symbols);
    const __m256i bits = _mm256_and_si256(fields, all16(0xFF));
    room = _mm256_sub_epi16(room, bits);  // an unknown symbol takes more than there is
    const __m256i counts = _mm256_and_si256(_mm256_cmpgt_epi16(room, all16(0)),
                                            _mm256_cmpgt_epi16(load32(lanes.end), last));
    const __m256i block_end = _mm256_or_si256(_mm256_add_epi16(last, all16(1)), all16(63));
    last = _mm256_min_epi16(_mm256_add_epi16(last, _mm256_srli_epi16(fields, 8)), block_end);
    tables = table_starts(lanes.choice, block_end, _mm256_cmpeq_epi16(last, block_end));
    positions[step] = last;

    counted_last =
        _mm256_max_epi16(counted_last, _mm256_or_si256(last, _mm256_xor_si256(counts, all16(-1))));
    used = _mm256_add_epi16(used, _mm256_and_si256(bits, counts));
    steps = _mm256_sub_epi16(steps, counts);
  }
  store32(lanes.last, counted_last);
  store32(lanes.bits[0], _mm256_add_epi32(even_start, _mm256_and_si256(used, all32(0xFFFF))));
  store32(lanes.bits[1], _mm256_add_epi32(odd_start, _mm256_srli_epi32(used, 16)));
  append(positions, lanes.count, [&](int lane) { return lanes.lists[lane].positions; });
  append(values, lanes.count, [&](int lane) { return lanes.lists[lane].values; });
  store32(lanes.count, _mm256_add_epi16(load32(lanes.count), steps));
  return _mm256_or_si256(_mm256_cmpeq_epi16(steps, all16(0)),
                         _mm256_cmpeq_epi16(counted_last, load32(lanes.end)));
}

// What turns a position in scan order into its natural one, by exclusive or. A shuffle looks up
// 16 bytes and gives zeros for a negative index, so each sixteen hold the change from those before.
struct Reordering {
  uint8_t changes[64] = {};

  constexpr Reordering() {
    for (int i = 0; i < 64; ++i) {
      changes[i] = static_cast<uint8_t>(i ^ kNaturalOrder[i]);
      if (i >= 16) changes[i] ^= static_cast<uint8_t>((i - 16) ^ kNaturalOrder[i - 16]);
    }
  }
};

void reorder_32(uint16_t* positions) {
  static constexpr Reordering kReordering;
  const __m256i a = load32(positions), b = load32(positions + 16);
  __m256i index = _mm256_and_si256(a, all16(63)), change = all16(0);
  index = _mm256_packus_epi16(index, _mm256_and_si256(b, all16(63)));
  for (int i = 0; i < 64; i += 16, index = _mm256_sub_epi8(index, _mm256_set1_epi8(16))) {
    const __m256i changes = _mm256_broadcastsi128_si256(load16(kReordering.changes + i));
    change = _mm256_xor_si256(change, _mm256_shuffle_epi8(changes, index));
  }
  store32(positions, _mm256_xor_si256(a, _mm256_unpacklo_epi8(change, all16(0))));
  store32(positions + 16, _mm256_xor_si256(b, _mm256_unpackhi_epi8(change, all16(0))));
}

}  // namespace

uint32_t run_lanes(Lanes& lanes, uint32_t busy) {
  for (;;) {
    const __m256i words = run_round(lanes);
    const uint32_t stopped = _mm_movemask_epi8(_mm_packs_epi16(low_half(words), high_half(words)));
    if (stopped & busy) return stopped & busy;
  }
}

void place_coefficients(CoefficientList& list, int count, int16_t* blocks) {
  for (int i = 0; i < count; i += 32) reorder_32(list.positions + i);
  // In groups, so that loads wait for the addresses of the stores before them less often.
  constexpr int kGroup = 10;
  for (int i = count; i < count + kGroup; ++i) {
    list.positions[i] = list.positions[count - 1], list.values[i] = list.values[count - 1];
  }
  for (ptrdiff_t first = 0; first < count; first += kGroup) {
    size_t places[kGroup];
    for (int i = 0; i < kGroup; ++i) places[i] = list.positions[first + i];
    for (int i = 0; i < kGroup; ++i) blocks[places[i]] = list.values[first + i];
  }
}

}  // namespace ofpipe::avx2
