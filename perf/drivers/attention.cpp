#include "oracle/attention.hpp"
#include "drivers/attention_replay.hpp"
#include "drivers/attributes.hpp"
#include "drivers/driver.hpp"
#include "drivers/masks.hpp"
#include "drivers/sequences.hpp"
#include "oracle/formats.hpp"
#include "oracle/math_modes.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace primlet::perf {
namespace {

constexpr std::int64_t most_ragged_sequences = 1 << 16;

causal_mask read_causal(const std::string& word) { return causal_mask{read_name(word, names::causal_masks).value}; }
std::int64_t read_mask_axes(const std::string& word) { return read_integer(word, 0, 15); }
std::int64_t read_distance(const std::string& word) { return read_integer(word, 0); }
std::int64_t read_page_size(const std::string& word) { return read_integer(word, 0, INT32_MAX); }
void check_packed(const std::string& word) { read_choice(word, "none queries keys all"); }
void check_lengths(const std::string& word) { read_lengths(word, 0); }

std::optional<double> read_scale(const std::string& word) {
    return word.empty() ? std::nullopt : std::optional{read_real(word)};
}

/// The scales of a cache of this shape, from MASK[:DT].
tensor_desc read_scales(const std::string& word, const dims& shape) {
    if (word.empty())
        return {};
    const std::vector<std::string> fields = split(word, ':');
    if (fields.size() > 2)
        refuse("got '", word, "', expected MASK[:DT]");
    const std::int64_t axes = read_integer(fields[0], 0, (1 << (shape.size() - 1)) - 1);
    return {fields.size() == 2 ? read_type(fields[1]) : f32, masked_shape(shape, axes)};
}

void check_scales(const std::string& word) { read_scales(word, {1, 1, 1, 1}); }

/// A problem's shapes are those of a padded batch, from which the options derive packed and paged tensors.
class attention_problem final : public plain_problem<attention> {
public:
    attention_problem(const option_values& values, const problem_shapes& given, const settings& /*how*/)
        : limits_{read_causal(values.at("causal")), read_distance(values.at("window")),
                  read_distance(values.at("lookahead"))},
          has_explicit_mask_(read_bool(values.at("explicit-mask"))),
          packs_queries_(is_one_of(values.at("packed"), "queries all")),
          packs_keys_(is_one_of(values.at("packed"), "keys all")), page_size_(read_page_size(values.at("page-size"))) {
        std::vector<dims> shapes = given.shapes;
        if (shapes.size() > 3 || std::ranges::any_of(shapes, [](const dims& each) { return each.size() != 4; }))
            refuse("expected shapes of batch, heads, length and size, as in 1x32x1x128:1x8x2048x128");
        if (packs_keys_ && page_size_ != 0)
            refuse("keys are either packed or paged");
        shapes.resize(3, dims{shapes.back()});
        scores_ = {shapes[0][0], shapes[0][1], shapes[0][2], shapes[1][2]};
        queries_ = lengths_of(values.at("query-lengths"), scores_[2], packs_queries_);
        keys_ = lengths_of(values.at("key-lengths"), scores_[3], packs_keys_ || page_size_ != 0);

        add_rows(values, shapes);
        add_indices();
        add_mask(read_optional_type(values.at("mask-dt")), read_mask_axes(values.at("mask-axes")));
        desc_.key_scales = add("weights_key_scales", read_scales(values.at("key-scales"), desc_.key.shape()));
        desc_.value_scales = add("weights_value_scales", read_scales(values.at("value-scales"), desc_.value.shape()));
        desc_.alibi_slopes = add("alibi_slopes", {read_optional_type(values.at("alibi-dt")), {scores_[1]}});
        desc_.sinks = add("sinks", {read_optional_type(values.at("sinks-dt")), {scores_[1]}});
        if (const dims query = desc_.query.shape(); read_bool(values.at("log-sum-exp")))
            desc_.log_sum_exp = add("log_sum_exp", {f32, std::span(query.begin(), query.size() - 1)}, true);

        if (!has_explicit_mask_) {
            desc_.causal = limits_.causal;
            desc_.window = limits_.window;
            desc_.lookahead = limits_.lookahead;
        }
        desc_.scale = read_scale(values.at("scale"));
        desc_.soft_cap = read_real(values.at("soft-cap"));
        desc_.math = read_math_mode(values.at("attr-fpmath"));
        desc_.invariant = read_bool(values.at("invariant"));
    }

    /// Only the keys that the lengths, causality and the window leave visible count. A random mask hides none.
    [[nodiscard]] workload cost() const override {
        double pairs = 0;
        double queries_read = 0;
        double keys_read = 0;
        std::int64_t last_end = 0;
        for_each_query([&](std::int64_t /*sequence*/, std::int64_t query, const key_range& seen) {
            pairs += static_cast<double>(seen.end - seen.begin);
            queries_read += 1;
            keys_read += static_cast<double>(seen.end - std::max(seen.begin, query > 0 ? last_end : 0));
            last_end = seen.end;
        });
        const auto share_read = [](double rows, const tensor_desc& tensor) {
            const dims shape = tensor.shape();
            return rows / std::max(static_cast<double>(shape[0]) * (shape.size() == 4 ? shape[2] : 1), 1.0);
        };
        double bytes = 0;
        for (const operand& each : operands_)
            bytes += bytes_of({each}) * (each.name == "src"                 ? share_read(queries_read, desc_.query)
                                         : each.name.starts_with("weights") ? share_read(keys_read, desc_.key)
                                                                            : 1);

        // bf16 holds the codes of an 8-bit cache exactly.
        const auto exact_in = [](const tensor_desc& tensor) {
            return bits_of(tensor.type()) == 8 ? bf16 : tensor.type();
        };
        const bool is_all_bf16 = std::ranges::all_of(std::array{desc_.query, desc_.key, desc_.value, desc_.dst},
                                                     [&](const tensor_desc& each) { return exact_in(each) == bf16; });
        return {.flops = 2 * pairs * static_cast<double>(scores_[1]) * sizes_,
                .bytes = bytes,
                .multiplies = is_all_bf16 ? bf16 : f32,
                .bf16_products = (oracle::bf16_products(desc_.math, desc_.query.type(), exact_in(desc_.key)) +
                                  oracle::bf16_products(desc_.math, f32, exact_in(desc_.value))) /
                                 2};
    }

    void fill(const tensor_set& tensors) const override {
        std::uint64_t seed = 0;
        for (const auto& [name, tensor] : tensors)
            if (indices_.contains(name))
                std::ranges::copy(indices_.at(name), reinterpret_cast<std::int64_t*>(tensor.begin()));
            else if (name == "page_table")
                write_page_table(keys_, page_size_, tensor.desc().shape()[1],
                                 reinterpret_cast<std::int32_t*>(tensor.begin()));
            else if (name == "dst" || name == "log_sum_exp")
                tensor.poison();
            else if (name == "mask" && has_explicit_mask_)
                write_limits(tensor);
            else if (name == "mask" && bits_of(tensor.desc().type()) == 8)
                tensor.fill_mask(++seed, 0.9);
            else if (name.ends_with("_scales") || name == "alibi_slopes")
                tensor.fill_uniform(++seed, 0x1p-7, 0x1p-6);
            else // Codes that have scales fill their type's range.
                tensors.contains(name + "_scales") ? tensor.fill_uniform(++seed, -127, 127)
                                                   : tensor.fill_uniform(++seed, -2, 2);
    }

    [[nodiscard]] oracle::mismatch check(const tensor_set& tensors, bool thorough) const override {
        return oracle::check_attention(desc_, arguments(tensors), thorough ? 1e8 : 1e7);
    }

    [[nodiscard]] nlohmann::json describe() const override {
        return {{"op", "attention"},
                {"causal", names::find(names::causal_masks, static_cast<primlet_causal>(desc_.causal))->name},
                {"window", desc_.window},
                {"lookahead", desc_.lookahead},
                {"soft_cap", desc_.soft_cap},
                {"math", names::find(names::math_modes, static_cast<primlet_math>(desc_.math))->name},
                {"scale", desc_.scale ? nlohmann::json(*desc_.scale) : nlohmann::json()}};
    }

private:
    /// None if the word is empty, unless they are `needed`.
    [[nodiscard]] integers lengths_of(const std::string& word, std::int64_t longest, bool needed) const {
        if (word.empty() && !needed)
            return {};
        if (scores_[0] < 1 || scores_[0] > most_ragged_sequences)
            skip("lengths, packed tokens and pages are for 1 to ", most_ragged_sequences, " sequences here");
        integers lengths = read_lengths(word.empty() ? text(longest, '-', longest) : word, scores_[0]);
        if (std::ssize(lengths) != scores_[0] || std::ranges::max(lengths) > longest)
            refuse("got the lengths ", word, ", expected ", scores_[0], " of them, up to ", longest);
        return lengths;
    }

    /// Adds a dense operand, unless it is absent.
    tensor_desc add(const char* name, const tensor_desc& tensor, bool is_output = false) {
        if (!tensor)
            return {};
        operands_.push_back({name, {tensor.type(), tensor.shape()}, is_output});
        return tensor;
    }

    /// Adds the query, key, value and dst.
    void add_rows(const option_values& values, std::vector<dims> shapes) {
        shapes.emplace_back(scores_[0], scores_[1], scores_[2], shapes[2][3]);
        sizes_ = static_cast<double>(shapes[1][3]) + static_cast<double>(shapes[2][3]);
        const std::vector<data_type> types = read_types(values.at("dt"), 4);
        const std::vector<std::string> tags = read_each(values.at("tag"), 4);
        const std::vector<dims> strides = read_strides(values.at("strides"), 4);
        const std::array names{"src", "weights_key", "weights_value", "dst"}; // --cold-cache=wei rotates the cache.
        const std::array descs{&desc_.query, &desc_.key, &desc_.value, &desc_.dst};
        for (std::size_t index = 0; index < 4; ++index) {
            const dims shape = index == 1 || index == 2 ? cache_shape(shapes[index]) : query_shape(shapes[index]);
            operands_.push_back(
                {names[index], layout_of(names[index], types[index], shape, tags[index], strides[index]), index == 3});
            *descs[index] = {types[index], shape};
        }
    }

    [[nodiscard]] dims query_shape(const dims& padded) const {
        return packs_queries_ ? dims{offsets_of(queries_).back(), padded[1], padded[3]} : padded;
    }

    [[nodiscard]] dims cache_shape(const dims& padded) const {
        if (!packs_keys_ && page_size_ == 0)
            return padded;
        if (padded[0] != scores_[0] || padded[2] != scores_[3])
            refuse("expected a key and a value with a batch of ", scores_[0], " and a length of ", scores_[3]);
        if (packs_keys_)
            return {offsets_of(keys_).back(), padded[1], padded[3]};
        std::int64_t pages = 0;
        for (const std::int64_t length : keys_)
            pages += pages_for(length, page_size_);
        if (pages > INT32_MAX || scores_[3] > INT32_MAX)
            skip("the problem is too big for a page table in s32");
        return {pages, padded[1], page_size_, padded[3]};
    }

    /// Adds the lengths, the offsets and the page table.
    void add_indices() {
        const auto add_list = [&](const char* name, const integers& list) {
            indices_[name] = list;
            return add(name, list.empty() ? tensor_desc{} : tensor_desc{s64, {list.size()}});
        };
        if (packs_queries_)
            desc_.query_offsets = add_list("query_offsets", offsets_of(queries_));
        else
            desc_.query_lengths = add_list("query_lengths", queries_);
        if (packs_keys_)
            desc_.key_offsets = add_list("key_offsets", offsets_of(keys_));
        else
            desc_.key_lengths = add_list("key_lengths", keys_);
        if (page_size_ != 0)
            desc_.page_table = add("page_table", {s32, {scores_[0], pages_for(scores_[3], page_size_)}});
    }

    void add_mask(data_type type, std::int64_t axes) {
        const bool differ = scores_[0] > 1 && !packs_queries_ && !(queries_.empty() && keys_.empty());
        if (const std::int64_t needed = query_axis | key_axis | (differ ? batch_axis : 0);
            has_explicit_mask_ && (type == data_type::undefined || (axes & needed) != needed))
            refuse("--explicit-mask needs --mask-dt, and the bits of ", needed, " in --mask-axes");
        dims whole = scores_;
        if (page_size_ != 0)
            whole[3] = desc_.page_table.shape()[1] * page_size_;
        dims shape = masked_shape(whole, axes);
        if (packs_queries_)
            shape = {(axes & (batch_axis | query_axis)) != 0 ? desc_.query.shape()[0] : 1, shape[1], shape[3]};
        desc_.mask = add("mask", {type, shape});
    }

    /// Calls visit(sequence, query, the keys that it sees), in order.
    void for_each_query(const auto& visit) const {
        if (oracle::element_count(desc_.dst.shape()) == 0) // Then nothing bounds the other sizes.
            return;
        for (std::int64_t sequence = 0; sequence < scores_[0]; ++sequence) {
            const std::int64_t queries = queries_.empty() ? scores_[2] : queries_[sequence];
            const std::int64_t keys = keys_.empty() ? scores_[3] : keys_[sequence];
            for (std::int64_t query = 0; query < queries; ++query)
                visit(sequence, query, limits_.seen_by(query, queries, keys));
        }
    }

    /// Makes the mask hide what causality and the window would.
    void write_limits(const oracle::host_tensor& mask) const {
        const oracle::layout& arrangement = mask.arrangement();
        const int bytes = arrangement.element_bytes();
        const auto encoded = [&](double value) {
            std::array<std::byte, 8> element{};
            oracle::encode(arrangement.type, value, element.data());
            return element;
        };
        const auto write = [&](std::int64_t begin, std::int64_t end, const std::array<std::byte, 8>& element) {
            for (std::int64_t offset = begin; offset < end; ++offset)
                std::copy_n(element.begin(), bytes, mask.begin() + offset * bytes);
        };
        write(0, oracle::element_count(arrangement.shape), encoded(bytes == 1 ? 0 : -INFINITY));

        const std::array<std::byte, 8> shown = encoded(bytes == 1 ? 1 : 0);
        const dims strides = oracle::broadcast_strides(mask.view(), arrangement.shape);
        std::int64_t token = 0;
        for_each_query([&](std::int64_t sequence, std::int64_t query, const key_range& seen) {
            const std::int64_t row = packs_queries_ ? token++ * strides[0] : sequence * strides[0] + query * strides[2];
            for (std::int64_t head = 0; head < arrangement.shape[1]; ++head)
                write(row + head * strides[1] + seen.begin, row + head * strides[1] + seen.end, shown);
        });
    }

    [[nodiscard]] attention::args arguments(const tensor_set& tensors) const override {
        const auto of = [&](const std::string& name) { return view_or_absent(tensors, name); };
        return {.query = of("src"),
                .key = of("weights_key"),
                .value = of("weights_value"),
                .dst = of("dst"),
                .mask = of("mask"),
                .query_lengths = of("query_lengths"),
                .key_lengths = of("key_lengths"),
                .query_offsets = of("query_offsets"),
                .key_offsets = of("key_offsets"),
                .page_table = of("page_table"),
                .key_scales = of("weights_key_scales"),
                .value_scales = of("weights_value_scales"),
                .alibi_slopes = of("alibi_slopes"),
                .sinks = of("sinks"),
                .log_sum_exp = of("log_sum_exp")};
    }

    key_limits limits_;
    bool has_explicit_mask_; ///< The mask holds the limits, and the primitive's options do not.
    bool packs_queries_;
    bool packs_keys_;
    std::int64_t page_size_;
    dims scores_;      ///< [batch, heads, Q, K].
    double sizes_{};   ///< Of a key and a value together.
    integers queries_; ///< The lengths, which are absent where all sequences fill a padded batch.
    integers keys_;
    std::map<std::string, integers> indices_; ///< The contents of the lengths and offsets.
};

} // namespace

driver attention_driver() {
    return {
        "attention",
        "QUERY[:KEY[:VALUE]]",
        {types_option("dt", "Q:K:V:D", "the query, key, value and dst"),
         tags_option("tag", "Q:K:V:D", "the same"),
         strides_option("Q:K:V:D"),
         {"causal", "none", "none|top_left|bottom_right\tThe causal mask", read_causal},
         {"window", "0", "N\tA query sees only keys that are nearer than this, unless it is 0", read_distance},
         {"lookahead", "0", "N\tThe causal mask shows so many more keys", read_distance},
         {"mask-dt", "undef", "DT\tType of a mask: boolean, or a float to add", read_optional_type},
         {"mask-axes", "12", "MASK\tThe axes of the scores along which it varies", read_mask_axes},
         {"explicit-mask", "false", "true|false\tIt stands in for --causal and --window, and is not random", read_bool},
         {"query-lengths", "", "NxN...|N-N\tOne for each sequence, or a range to spread them over", check_lengths},
         {"key-lengths", "", "NxN...|N-N\tThe same", check_lengths},
         {"packed", "none", "none|queries|keys|all\tWhich tokens follow each other without padding", check_packed},
         {"page-size", "0", "N\tKeys and values lie in shuffled pages, unless it is 0", read_page_size},
         {"key-scales", "", "MASK[:DT]\tThe axes of an 8-bit key along which its scales vary", check_scales},
         {"value-scales", "", "MASK[:DT]\tThe same for the value", check_scales},
         {"scale", "", "X\tOf the scores, instead of 1 / sqrt(size)", read_scale},
         {"soft-cap", "0", "X\tOf the scores, unless it is 0", read_real},
         {"alibi-dt", "undef", "DT\tType of ALiBi's slopes", read_optional_type},
         {"sinks-dt", "undef", "DT\tType of the sinks", read_optional_type},
         {"log-sum-exp", "false", "true|false\tAlso writes it for each query", read_bool},
         {"invariant", "false", "true|false\tA query has the same bits in decoding as in a prompt", read_bool},
         math_mode_option()},
        make_problem<attention_problem>,
        replay_attention};
}

} // namespace primlet::perf
