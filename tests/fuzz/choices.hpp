// Turns a fuzzer's bytes into descriptors. Most are plausible, so that it gets past the first check; any can be wild.
#pragma once

#include <primlet/names.hpp>

#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <cmath>
#include <vector>

namespace primlet::fuzz {

class choices {
public:
    choices(const std::uint8_t* data, std::size_t size) : bytes_(data, size) {
        for (std::int64_t& each : sizes_)
            each =
                one_of<std::int64_t>({4, 1, 0, 2, 3, 5, 7, 8, 15, 16, 17, 31, 32, 33, 48, 64, 65, 100, 128, 256, 257});
    }

    /// Every choice has its most ordinary value once the bytes run out.
    int below(int count) { return bytes_.ConsumeIntegral<std::uint8_t>() % count; }
    bool rarely() { return below(64) == 63; }

    template <class T>
    T one_of(std::initializer_list<T> values) {
        return values.begin()[below(static_cast<int>(values.size()))];
    }

    std::int64_t wild() {
        const std::uint64_t power = std::uint64_t{1} << below(64);
        return below(4) == 3 ? bytes_.ConsumeIntegral<std::int64_t>()
                             : static_cast<std::int64_t>((below(2) == 1 ? 0 - power : power) - below(2));
    }

    std::int32_t code(int first, int last) {
        return rarely() ? static_cast<std::int32_t>(wild()) : first + below(last - first + 1);
    }

    /// From a list of <primlet/names.hpp>.
    std::int32_t code_in(const auto& list) {
        return rarely() ? static_cast<std::int32_t>(wild()) : list[below(std::size(list))].value;
    }

    double real() { return one_of<double>({0, 1, 2, -1, 0.5, 1e-5, 1e4, 1e-320, 1e300, INFINITY, -INFINITY, NAN}); }

    /// From a few, so that the sizes of different tensors often agree.
    std::int64_t size() { return rarely() ? wild() : below(8) == 7 ? 1 : sizes_[below(sizes_.size())]; }

    primlet_tensor_desc tensor(int usual_rank) {
        primlet_tensor_desc desc{below(2) == 1 ? code(1, PRIMLET_MXFP4) : PRIMLET_F32, usual_rank, {}};
        if (below(4) == 3)
            desc.rank = code(PRIMLET_INFERRED_RANK, PRIMLET_MAX_RANK);
        for (int axis = 0; axis < std::min(desc.rank, PRIMLET_MAX_RANK); ++axis)
            desc.dims[axis] = below(8) == 7 ? PRIMLET_DYNAMIC : size();
        return desc;
    }

    /// An operation that is not named here gets src, and whatever else chance adds.
    std::vector<primlet_operand> operands(primlet_op op) {
        std::vector<primlet_operand> all;
        const auto need = [&](primlet_slot slot, int rank, primlet_type type = PRIMLET_UNDEFINED) {
            all.push_back({slot, tensor(rank)});
            if (type != PRIMLET_UNDEFINED && all.back().desc.type == PRIMLET_F32)
                all.back().desc.type = type;
        };
        switch (op) {
        case PRIMLET_OP_SOFTMAX_BACKWARD: need(PRIMLET_ARG_DST, 2), need(PRIMLET_ARG_DIFF_DST, 2); break;
        case PRIMLET_OP_GATHER: need(PRIMLET_ARG_TABLE, 2), need(PRIMLET_ARG_INDICES, 1, PRIMLET_S32); break;
        case PRIMLET_OP_ATTENTION: all = attention_operands(); break;
        case PRIMLET_OP_CONVOLUTION:
        case PRIMLET_OP_TRANSPOSED_CONVOLUTION:
        case PRIMLET_OP_POOLING:
        case PRIMLET_OP_RESAMPLING:
        case PRIMLET_OP_GROUP_NORM: all = image_operands(op); break;
        case PRIMLET_OP_GROUPED_MATMUL:
        case PRIMLET_OP_EXPERTS: all = expert_operands(op); break;
        case PRIMLET_OP_SCATTER: all = scatter_operands(); break;
        default: need(PRIMLET_ARG_SRC, 2);
        }
        switch (op) {
        case PRIMLET_OP_MATMUL: need(PRIMLET_ARG_WEIGHTS, 2); break;
        case PRIMLET_OP_MASKED_SELECT: need(PRIMLET_ARG_MASK, 2, PRIMLET_BOOL); break;
        case PRIMLET_OP_QUANTIZE: need(PRIMLET_ARG_SCALES + int{PRIMLET_ARG_DST}, 1); break;
        case PRIMLET_OP_BINARY: need(PRIMLET_ARG_OPERAND, 2); break;
        case PRIMLET_OP_GATED_ACTIVATION: need(PRIMLET_ARG_GATE, 2); break;
        case PRIMLET_OP_ROPE: need(PRIMLET_ARG_POSITIONS, 1, PRIMLET_S32); break;
        default: break;
        }
        for (int more = below(8); more > 0; --more)
            need(slot(), below(3));
        return all;
    }

    primlet_slot slot() {
        const auto family = one_of<int>({0, 0, PRIMLET_ARG_POST_OP - 1, PRIMLET_ARG_SCALES, PRIMLET_ARG_ZERO_POINTS});
        return family == 0 ? code_in(names::slots) : family + 1 + below(3);
    }

    std::vector<primlet_option> options(primlet_op op) {
        std::vector<primlet_option> all(below(6));
        for (auto& [key, value] : all) {
            key = below(4) == 3 ? PRIMLET_OPTION_GROUPS + 1 + below(3) : code_in(names::options);
            if (names::is_real(key))
                value.real = real();
            else
                value.integer = below(2) == 1 ? size() : code(-2, std::ssize(names::functions));
        }
        if (op >= PRIMLET_OP_ELTWISE && op <= PRIMLET_OP_GATED_ACTIVATION && !rarely()) // They have no default.
            all.push_back({PRIMLET_OPTION_ALGORITHM, {code_in(names::functions)}});
        if ((op == PRIMLET_OP_MATMUL || op == PRIMLET_OP_ATTENTION || convolves(op)) && below(2) == 1)
            all.push_back({PRIMLET_OPTION_MATH, {code_in(names::math_modes)}});
        if (op == PRIMLET_OP_ATTENTION)
            add_attention_options(all);
        if (op == PRIMLET_OP_SCATTER && below(4) == 3)
            all.push_back({PRIMLET_OPTION_QUANTIZE_SRC, {PRIMLET_PER_ROW}});
        if (op == PRIMLET_OP_TOP_K && below(2) == 1)
            all.push_back({PRIMLET_OPTION_K, {size()}});
        if (op >= PRIMLET_OP_CONVOLUTION && op <= PRIMLET_OP_GROUP_NORM)
            add_image_options(op, all);
        return all;
    }

    std::vector<primlet_post_op> post_ops() {
        std::vector<primlet_post_op> all(below(4) == 3 ? below(PRIMLET_MAX_POST_OPS + 2) : 0);
        for (primlet_post_op& step : all)
            step = {code_in(names::functions), static_cast<float>(real()), static_cast<float>(real())};
        return all;
    }

private:
    static bool convolves(primlet_op op) {
        return op == PRIMLET_OP_CONVOLUTION || op == PRIMLET_OP_TRANSPOSED_CONVOLUTION;
    }

    /// Sizes that are drawn independently would hardly ever fit together, or be small enough to run.
    std::vector<primlet_operand> image_operands(primlet_op op) {
        spatial_axes_ = one_of({2, 1, 3});
        groups_ = one_of({1, 2, 3, 17});
        const auto channels = [&] { return one_of<std::int64_t>({4, 1, 1, 2, 3, 16, 17, 32}); };
        const auto image = [&](std::int64_t first, std::int64_t second, std::initializer_list<std::int64_t> usual) {
            primlet_tensor_desc desc{
                one_of<primlet_type>({PRIMLET_F32, PRIMLET_F32, PRIMLET_BF16, PRIMLET_F16, PRIMLET_S8, PRIMLET_U8}),
                spatial_axes_ + 2,
                {first, second}};
            for (int axis = 0; axis < desc.rank; ++axis) {
                if (axis >= 2)
                    desc.dims[axis] = one_of(usual);
                if (below(16) == 15)
                    desc.dims[axis] = below(2) == 0 ? PRIMLET_DYNAMIC : size();
            }
            return desc;
        };
        const std::int64_t inputs = channels();
        const std::int64_t outputs = channels();
        std::vector<primlet_operand> all{
            {PRIMLET_ARG_SRC, image(one_of({1, 2, 0}), groups_ * inputs, {5, 1, 2, 3, 8, 13})}};
        if (op == PRIMLET_OP_CONVOLUTION)
            all.push_back({PRIMLET_ARG_WEIGHTS, image(groups_ * outputs, inputs, {3, 3, 1, 2, 5})});
        if (op == PRIMLET_OP_TRANSPOSED_CONVOLUTION)
            all.push_back({PRIMLET_ARG_WEIGHTS, image(groups_ * inputs, outputs, {3, 1, 2, 4})});
        if (convolves(op) && below(2) == 1)
            all.push_back({PRIMLET_ARG_BIAS, {PRIMLET_F32, 1, {groups_ * outputs}}});
        return all;
    }

    /// Mostly of this type and shape.
    primlet_tensor_desc fitting(primlet_type usual, const std::vector<std::int64_t>& shape) {
        primlet_tensor_desc desc{below(4) == 3 ? code(1, PRIMLET_BOOL) : usual, 0, {}};
        for (const std::int64_t each : shape)
            desc.dims[desc.rank++] = below(16) == 15 ? PRIMLET_DYNAMIC : rarely() ? size() : each;
        return desc;
    }

    /// Queries are padded or packed, and keys are padded, paged or packed.
    std::vector<primlet_operand> attention_operands() {
        const auto [queries, keys, key_size, value_size] = sizes_;
        const std::int64_t batch = one_of({1, 3, 0});
        const std::int64_t key_heads = one_of({1, 2});
        const std::int64_t heads = key_heads * one_of({1, 3});
        const bool packs_queries = below(2) == 1;
        const bool packs_keys = below(4) == 3;
        const bool is_paged = !packs_keys && below(2) == 1;
        const std::int64_t page_size = one_of({16, 1, 3});
        const auto cache_type = one_of<primlet_type>({PRIMLET_F32, PRIMLET_BF16, PRIMLET_S8, PRIMLET_F8_E4M3});
        const auto by_query = [&](std::int64_t last) {
            return packs_queries ? std::vector{queries, heads, last} : std::vector{batch, heads, queries, last};
        };
        const auto by_key = [&](std::int64_t last) {
            return packs_keys ? std::vector{keys, key_heads, last}
                              : std::vector{is_paged ? 64 : batch, key_heads, is_paged ? page_size : keys, last};
        };
        std::vector<primlet_operand> all;
        const auto add_if = [&](bool wanted, primlet_slot slot, primlet_type type,
                                const std::vector<std::int64_t>& shape) {
            if (wanted)
                all.push_back({slot, fitting(type, shape)});
        };
        add_if(true, PRIMLET_ARG_QUERY, PRIMLET_F32, by_query(key_size));
        add_if(true, PRIMLET_ARG_KEY, cache_type, by_key(key_size));
        add_if(true, PRIMLET_ARG_VALUE, cache_type, by_key(value_size));
        add_if(packs_queries, PRIMLET_ARG_QUERY_OFFSETS, PRIMLET_S32, {batch + 1});
        add_if(packs_keys, PRIMLET_ARG_KEY_OFFSETS, PRIMLET_S32, {batch + 1});
        add_if(!packs_queries && below(4) == 3, PRIMLET_ARG_QUERY_LENGTHS, PRIMLET_S32, {batch});
        add_if(is_paged || (!packs_keys && below(4) == 3), PRIMLET_ARG_KEY_LENGTHS, PRIMLET_S32, {batch});
        add_if(is_paged, PRIMLET_ARG_PAGE_TABLE, PRIMLET_S32, {batch, 8});
        add_if(below(4) == 3, PRIMLET_ARG_MASK, one_of<primlet_type>({PRIMLET_BOOL, PRIMLET_F32}),
               by_query(is_paged ? 8 * page_size : keys));
        for (const primlet_slot cache : {PRIMLET_ARG_KEY, PRIMLET_ARG_VALUE})
            add_if(primlet_type_bits(cache_type) == 8 && below(2) == 1, PRIMLET_ARG_SCALES + cache, PRIMLET_F32,
                   by_key(1));
        for (const primlet_slot slot : {PRIMLET_ARG_ALIBI_SLOPES, PRIMLET_ARG_SINKS})
            add_if(below(4) == 3, slot, PRIMLET_F32, {heads});
        if (below(4) == 3)
            all.push_back({PRIMLET_ARG_LOG_SUM_EXP, {PRIMLET_F32, PRIMLET_INFERRED_RANK, {}}});
        return all;
    }

    void add_attention_options(std::vector<primlet_option>& all) {
        const auto sometimes = [&](const primlet_option& option) {
            if (below(3) == 2)
                all.push_back(option);
        };
        sometimes({PRIMLET_OPTION_CAUSAL, {code_in(names::causal_masks)}});
        sometimes({PRIMLET_OPTION_WINDOW, {size()}});
        sometimes({PRIMLET_OPTION_LOOKAHEAD, {size()}});
        sometimes({PRIMLET_OPTION_SOFT_CAP, {.real = real()}});
        sometimes({PRIMLET_OPTION_INVARIANT, {code(0, 1)}});
    }

    std::vector<primlet_operand> scatter_operands() {
        const auto [rows, width, pages] = std::array{sizes_[0], sizes_[1], sizes_[2]};
        const auto stored = one_of<primlet_type>({PRIMLET_F32, PRIMLET_BF16, PRIMLET_S8, PRIMLET_F8_E4M3});
        std::vector<primlet_operand> all{{PRIMLET_ARG_SRC, fitting(PRIMLET_F32, {rows, 2, width})},
                                         {PRIMLET_ARG_INDICES, fitting(PRIMLET_S32, {rows})},
                                         {PRIMLET_ARG_DST, fitting(stored, {pages, 3, 2, width})}};
        if (stored >= PRIMLET_F8_E4M3 && below(4) != 3)
            all.push_back({PRIMLET_ARG_SCALES + int{PRIMLET_ARG_DST}, fitting(PRIMLET_F32, {pages, 3, 2, 1})});
        return all;
    }

    std::vector<primlet_operand> expert_operands(primlet_op op) {
        const auto [rows, width, inner] = std::array{sizes_[0], sizes_[1], sizes_[2]};
        const std::int64_t count = one_of({3, 1, 0});
        std::vector<primlet_operand> all{{PRIMLET_ARG_SRC, fitting(PRIMLET_F32, {rows, width})},
                                         {PRIMLET_ARG_WEIGHTS, fitting(PRIMLET_F32, {count, width, 2 * inner})}};
        if (op == PRIMLET_OP_GROUPED_MATMUL)
            all.push_back({PRIMLET_ARG_GROUP_SIZES, fitting(PRIMLET_S32, {count})});
        else
            all.insert(all.end(), {{PRIMLET_ARG_DOWN_WEIGHTS, fitting(PRIMLET_F32, {count, inner, width})},
                                   {PRIMLET_ARG_INDICES, fitting(PRIMLET_S32, {rows, 2})},
                                   {PRIMLET_ARG_ROUTING, fitting(PRIMLET_F32, {rows, 2})}});
        return all;
    }

    void add_image_options(primlet_op op, std::vector<primlet_option>& all) {
        const auto list = [&](primlet_option_key key, std::initializer_list<std::int64_t> usual) {
            for (int entry = below(2) == 0 ? 1 : spatial_axes_; entry > 0; --entry)
                all.push_back({key, {rarely() ? wild() : one_of(usual)}});
        };
        if (convolves(op) || op == PRIMLET_OP_GROUP_NORM)
            all.push_back({PRIMLET_OPTION_CHANNEL_GROUPS, {groups_}});
        if (op == PRIMLET_OP_GROUP_NORM)
            return;
        if (!convolves(op))
            all.push_back({PRIMLET_OPTION_ALGORITHM, {code(1, op == PRIMLET_OP_POOLING ? 3 : 2)}});
        if (op == PRIMLET_OP_RESAMPLING)
            all.push_back({PRIMLET_OPTION_COORDINATES, {code_in(names::coordinate_maps)}});
        if (op == PRIMLET_OP_RESAMPLING && below(2) == 1)
            return all.push_back(
                {PRIMLET_OPTION_SCALE_FACTOR, {.real = below(4) == 3 ? real() : one_of({2.0, 0.5, 1.3})}});
        if (op == PRIMLET_OP_RESAMPLING || (op == PRIMLET_OP_POOLING && below(4) == 3))
            return list(PRIMLET_OPTION_OUTPUT_SIZE, {3, 1, 2, 7, 16});
        if (op == PRIMLET_OP_POOLING) {
            list(PRIMLET_OPTION_WINDOW, {2, 1, 3, 5});
            all.push_back({PRIMLET_OPTION_CEIL_MODE, {code(0, 1)}});
        }
        for (const primlet_option_key key : {PRIMLET_OPTION_STRIDE, PRIMLET_OPTION_DILATION})
            if (below(2) == 1)
                list(key, {1, 2, 3, 1 << 24});
        for (const primlet_option_key key :
             {PRIMLET_OPTION_PADDING, PRIMLET_OPTION_PADDING_END, PRIMLET_OPTION_OUTPUT_PADDING})
            if (below(2) == 1 && (key != PRIMLET_OPTION_OUTPUT_PADDING || op == PRIMLET_OP_TRANSPOSED_CONVOLUTION))
                list(key, {1, 0, 2, 6, 1 << 24});
    }

    FuzzedDataProvider bytes_;
    std::array<std::int64_t, 4> sizes_{};
    int spatial_axes_ = 2; ///< This and the next are those of the last image that was drawn.
    std::int64_t groups_ = 1;
};

} // namespace primlet::fuzz
