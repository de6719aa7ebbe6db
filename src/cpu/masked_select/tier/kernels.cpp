// masked_select's kernels. They turn 64 bytes of the mask at a time into one word of bits.
#include "cpu/masked_select/kernels.hpp"

#include "cpu/simd/compress.hpp"

namespace primlet::cpu::masked_select::PRIMLET_TIER {
namespace {

constexpr int word = 64;

/// The bytes of an element of any type.
template <class Unsigned>
struct [[gnu::may_alias]] element {
    Unsigned bits;
};

PRIMLET_INLINE int ones(std::uint64_t bits) { return __builtin_popcountll(bits); }

/// The bits of the last, incomplete word of a mask.
PRIMLET_INLINE std::uint64_t last_bits(const std::uint8_t* mask, std::int64_t count) {
    const std::int64_t rest = count % word;
    if (rest != 0 && count > word)
        return nonzero_bits(mask + count - word) >> (word - rest);
    std::uint64_t bits = 0;
    for (std::int64_t index = 0; index < rest; ++index)
        bits |= static_cast<std::uint64_t>(mask[index] != 0) << index;
    return bits;
}

std::int64_t count_selected(const std::uint8_t* mask, std::int64_t count) {
    // Several read streams keep more cache misses in flight than one does.
    constexpr int streams = 4;
    const std::int64_t length = count / word / streams * word;
    std::int64_t selected = ones(last_bits(mask, count));
    for (std::int64_t first = 0; first < length; first += word) {
        PRIMLET_UNROLL
        for (int stream = 0; stream < streams; ++stream) {
            prefetch_to_l1(address_of(mask + stream * length + first) + 1024);
            selected += ones(nonzero_bits(mask + stream * length + first));
        }
    }
    for (std::int64_t first = streams * length; first + word <= count; first += word)
        selected += ones(nonzero_bits(mask + first));
    return selected;
}

template <class T>
PRIMLET_INLINE T* compress_word(const T* from, std::uint64_t bits, T* to) {
    constexpr int width = compress_width<T>;
    PRIMLET_UNROLL
    for (int first = 0; first < word; first += width) {
        const std::uint64_t vector_bits = bits >> first & ~std::uint64_t{0} >> (word - width);
        compress_step(from + first, vector_bits, to);
        to += ones(vector_bits);
    }
    return to;
}

template <class T>
PRIMLET_INLINE T* pick_each(const T* from, std::uint64_t bits, T* to) {
    for (; bits != 0; bits &= bits - 1)
        *to++ = from[__builtin_ctzll(bits)];
    return to;
}

/// The mask is taken in blocks. Each is treated as sparse or dense according to the block before it.
constexpr std::int64_t block_elements = std::int64_t{16} * word;

/// `count` is a multiple of 64, here and in compress_sparse. Empty words of the mask are skipped, which the hardware
/// cannot foresee, so this always prefetches.
template <class T>
PRIMLET_INLINE T* compress_dense(const T* from, const std::uint8_t* mask, std::int64_t count, T* to,
                                 prefetching prefetch) {
    for (std::int64_t first = 0; first < count; first += word) {
        prefetch_to_l1(address_of(mask + first) + 512);
        const std::uint64_t bits = nonzero_bits(mask + first);
        if (bits == 0)
            continue;
        // With narrower elements or vectors, four streams cost more than they gain.
        if (prefetch == prefetching::four_streams && sizeof(T) >= 4 && vector_bytes == cache_line) {
            for (std::size_t part = 0; part < sizeof(T) / 4; ++part)
                prefetch_four_streams<4 * cache_line>(address_of(from + first) + part * 4 * cache_line);
        } else {
            prefetch_lines<word * sizeof(T)>(address_of(from + first) + 2048);
            prefetch_lines<word * sizeof(T) / 2>(address_of(to) + 1024);
        }
        to = compress_word(from + first, bits, to);
    }
    return to;
}

/// Lists the selected positions first, with hardly a branch, and then reads only the cache lines that hold them.
template <class T>
PRIMLET_INLINE T* compress_sparse(const T* from, const std::uint8_t* mask, std::int64_t count, T* to) {
    constexpr int usual_most = 3;
    std::uint16_t positions[block_elements + usual_most];
    std::int64_t listed = 0;
    for (std::int64_t first = 0; first < count; first += word) {
        prefetch_to_l1(address_of(mask + first) + 2 * block_elements);
        std::uint64_t bits = nonzero_bits(mask + first);
        std::uint16_t* next = positions + listed;
        listed += ones(bits);
        do {
            PRIMLET_UNROLL
            for (int pick = 0; pick < usual_most; ++pick, bits &= bits - 1)
                *next++ = static_cast<std::uint16_t>(first + __builtin_ctzll(bits | std::uint64_t{1} << 63));
        } while (bits != 0);
    }
    for (std::int64_t index = 0; index < listed; ++index)
        to[index] = from[positions[index]];
    return to + listed;
}

template <class T>
std::int64_t compress(const std::byte* source, const std::uint8_t* mask, std::int64_t count, std::byte* target,
                      bool may_overrun, prefetching prefetch) {
    const auto* const from = reinterpret_cast<const T*>(source);
    auto* to = reinterpret_cast<T*>(target);
    const std::int64_t whole_words = count / word * word;
    const std::uint64_t tail = last_bits(mask, count);

    // compress_step stores a whole vector, which is harmless only while enough selected elements follow to overwrite
    // it.
    std::int64_t vector_end = whole_words;
    for (int following = ones(tail); !may_overrun && following < compress_width<T> && vector_end > 0;) {
        vector_end -= word;
        following += ones(nonzero_bits(mask + vector_end));
    }

    // A block is sparse if fewer than half of its cache lines are needed.
    const auto is_sparse = [](std::int64_t selected, std::int64_t among) {
        return selected * 2 * cache_line <= among * std::int64_t{sizeof(T)};
    };
    const std::int64_t sample = smaller(vector_end, std::int64_t{4} * word);
    bool sparse = is_sparse(count_selected(mask, sample), sample);
    for (std::int64_t first = 0; first < vector_end; first += block_elements) {
        const std::int64_t length = smaller(block_elements, vector_end - first);
        T* const start = to;
        to = sparse ? compress_sparse(from + first, mask + first, length, to)
                    : compress_dense(from + first, mask + first, length, to, prefetch);
        sparse = is_sparse(to - start, length);
    }
    for (std::int64_t first = vector_end; first < whole_words; first += word)
        to = pick_each(from + first, nonzero_bits(mask + first), to);
    return pick_each(from + whole_words, tail, to) - reinterpret_cast<T*>(target);
}

template <class T>
void gather(const std::byte* source, std::int64_t rows, std::int64_t row_stride, std::int64_t columns,
            std::int64_t column_stride, std::byte* target) {
    constexpr std::int64_t burst = 16 / sizeof(T);
    const auto* from = reinterpret_cast<const T*>(source);
    auto* to = reinterpret_cast<T*>(target);
    for (std::int64_t row = 0; row < rows; ++row, from += row_stride, to += columns) {
        if (column_stride == 0) {
            const T repeated = *from;
            for (std::int64_t column = 0; column < columns; column += burst)
                for (int index = 0; index < burst; ++index) // A fixed count compiles to one store.
                    to[column + index] = repeated;
        } else if (column_stride == 1 && columns >= 16) {
            std::memcpy(to, from, columns * sizeof(T));
        } else {
            for (std::int64_t column = 0; column < columns; ++column)
                to[column] = from[column * column_stride];
        }
    }
}

template <class T>
void scatter(const std::byte* from, std::int64_t count, std::byte* to, std::int64_t to_stride) {
    for (std::int64_t index = 0; index < count; ++index)
        reinterpret_cast<T*>(to)[index * to_stride] = reinterpret_cast<const T*>(from)[index];
}

template <class Unsigned, class T = element<Unsigned>>
constexpr element_kernels kernels_of{compress<T>, gather<T>, scatter<T>};

} // namespace

constinit const kernel_table kernels{
    count_selected,
    {kernels_of<std::uint8_t>, kernels_of<std::uint16_t>, kernels_of<std::uint32_t>, kernels_of<std::uint64_t>}};

} // namespace primlet::cpu::masked_select::PRIMLET_TIER
