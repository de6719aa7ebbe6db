#include "batches.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <sstream>
#include <sys/mman.h>

namespace primlet::test {
namespace {

dims with_last(dims shape, std::int64_t size) {
    shape.push_back(size);
    return shape;
}

/// `count` tokens of a padded, paged or packed tensor, as [heads, tokens, size].
mutable_view tokens_of(const mutable_view& tensor, std::int64_t owner, std::int64_t first, std::int64_t count) {
    return tensor.shape().size() == 4 ? slice(pick(tensor, 0, owner), 1, first, count)
                                      : swap_axes(slice(tensor, 0, owner + first, count), 0, 1);
}

void copy(const const_view& from, const mutable_view& to) {
    const dims shape = from.shape();
    const int bytes = bits_of(from.type()) / 8;
    const auto* const source = static_cast<const std::byte*>(from.data());
    auto* const target = static_cast<std::byte*>(to.data());
    oracle::walker read{from, shape};
    oracle::walker written{to, shape};
    for (std::int64_t left = oracle::element_count(shape); left > 0; --left, read.advance(), written.advance())
        std::memcpy(target + written.offset() * bytes, source + read.offset() * bytes, bytes);
}

std::vector<std::int64_t> lengths_of(const std::vector<sequence>& sequences, std::int64_t (sequence::*length)() const) {
    std::vector<std::int64_t> lengths(sequences.size());
    std::ranges::transform(sequences, lengths.begin(), length);
    return lengths;
}

} // namespace

call_form random_form(const attention_layer& layer) {
    call_form form{.packs_queries = next_turn(3) != 0,
                   .keys = in_turn(std::array{key_form::padded, key_form::paged, key_form::paged, key_form::packed}),
                   .page_size = in_turn(std::array{1, 2, 3, 7, 16, 32, 48, 128, 200}),
                   .order = in_turn(std::array{memory_order::head_major, memory_order::token_major})};
    if (form.keys == key_form::packed && layer.mask != data_type::undefined)
        form.keys = key_form::padded;
    return form;
}

batch_call::batch_call(const attention_layer& layer, std::vector<sequence> sequences, const call_form& form)
    : how(layer.how), layer_(layer), sequences_(std::move(sequences)), form_(form) {
    add_queries();
    add_cache();
    if (layer.mask != data_type::undefined)
        add_mask();
    if (layer.slopes != data_type::undefined)
        args.alibi_slopes = keep(uniform({layer.slopes, {layer.heads()}}, 1, -0.02, 0.3));
    if (layer.sinks != data_type::undefined)
        args.sinks = keep(uniform({layer.sinks, {layer.heads()}}, 2, -3, 6));
}

void batch_call::add_queries() {
    const dims rows = lay_out(lengths_of(sequences_, &sequence::queries), layer_.heads(), form_.packs_queries,
                              args.query_lengths, args.query_offsets, query_owners_);
    const mutable_view query = add_input(layer_.types[0], rows, layer_.size);
    for (std::size_t index = 0; const sequence& each : sequences_)
        write_tokens(each.query, tokens_of(query, query_owners_[index++], 0, each.queries()));
    args.query = query;
    args.dst = outputs_.emplace_back(guarded(arranged(layer_.types[3], with_last(rows, layer_.value_size)))).view();
    if (layer_.has_log_sum_exp)
        args.log_sum_exp = pick(outputs_.emplace_back(guarded(arranged(f32, with_last(rows, 1)))).view(), -1, 0);
}

void batch_call::add_cache() {
    std::vector<key_span> spans;
    const dims rows = form_.keys == key_form::paged ? lay_out_pages(spans) : lay_out_contiguous_keys(spans);
    const auto gathered = [&](data_type type, std::int64_t size, auto member, std::size_t side) {
        const mutable_view tensor = add_input(type, rows, size);
        for (const key_span& span : spans)
            write_tokens(slice((sequences_[span.sequence].*member)[side], 1, span.first_key, span.count),
                         tokens_of(tensor, span.owner, span.first_row, span.count));
        return tensor;
    };
    const auto scales = [&](std::size_t side) -> const_view {
        const dims per_head = rows.size() == 3 ? dims{layer_.key_heads, 1, 1} : dims{layer_.key_heads, 1};
        if (layer_.scales[side] == scaling::none)
            return {};
        if (layer_.scales[side] == scaling::per_token)
            return gathered(layer_.scales_type, 1, &sequence::scales, side);
        return keep(uniform({layer_.scales_type, layer_.scales[side] == scaling::per_head ? per_head : dims{}},
                            3 + side, 0x1p-8, 0x1p-6));
    };
    args.key = gathered(layer_.types[1], layer_.size, &sequence::cache, 0);
    args.value = gathered(layer_.types[2], layer_.value_size, &sequence::cache, 1);
    args.key_scales = scales(0);
    args.value_scales = scales(1);
}

void batch_call::add_mask() {
    dims shape = args.query.shape();
    shape[1] = layer_.masks_each_head ? layer_.heads() : 1;
    shape[shape.size() - 1] = args.key.shape()[2] * (args.page_table ? args.page_table.shape()[1] : 1);
    const mutable_view mask = keep(poisoned(arranged(layer_.mask, shape)));
    for (std::size_t index = 0; const sequence& each : sequences_)
        copy(each.mask, slice(tokens_of(mask, query_owners_[index++], 0, each.queries()), 2, 0, each.keys()));
    args.mask = mask;
}

dims batch_call::lay_out_contiguous_keys(std::vector<key_span>& spans) {
    std::vector<std::int64_t> owners;
    const dims rows = lay_out(lengths_of(sequences_, &sequence::keys), layer_.key_heads, form_.keys == key_form::packed,
                              args.key_lengths, args.key_offsets, owners);
    for (std::size_t index = 0; index < sequences_.size(); ++index) {
        const std::int64_t first = needed_keys(sequences_[index]).first;
        spans.push_back({index, first, sequences_[index].keys() - first, owners[index], first});
    }
    return rows;
}

dims batch_call::lay_out_pages(std::vector<key_span>& spans) {
    const std::int64_t size = form_.page_size;
    const std::vector<std::int64_t> lengths = lengths_of(sequences_, &sequence::keys);
    for (std::size_t index = 0; index < sequences_.size(); ++index)
        for (auto [key, end] = needed_keys(sequences_[index]); key < end; key += spans.back().count)
            spans.push_back({index, key, std::min(size - key % size, lengths[index] - key), 0, key % size});
    std::vector<std::int64_t> pages(spans.size() + next_turn(3));
    std::iota(pages.begin(), pages.end(), 0);
    for (std::size_t left = pages.size(); left > 1; --left)
        std::swap(pages[left - 1], pages[next_turn(left)]);

    const std::int64_t columns = (std::ranges::max(lengths) + size - 1) / size + in_turn(std::array{0, 1});
    std::vector<std::int64_t> table(sequences_.size() * columns);
    for (std::int64_t& entry : table)
        entry = in_turn(std::array<std::int64_t, 4>{-1, std::ssize(pages), INT32_MAX, INT32_MIN});
    for (std::size_t next = 0; key_span & span : spans)
        table[span.sequence * columns + span.first_key / size] = span.owner = pages[next++];
    args.page_table = add_integers(table, {sequences_.size(), columns});
    args.key_lengths = add_integers(lengths, {lengths.size()});
    return {pages.size(), layer_.key_heads, size};
}

std::pair<std::int64_t, std::int64_t> batch_call::needed_keys(const sequence& each) const {
    if (each.queries() == 0)
        return {0, 0};
    const std::int64_t keys = each.keys();
    const std::int64_t first = how.causal == causal_mask::top_left ? 0 : keys - each.queries();
    const std::int64_t begin = how.window != 0 && first >= how.window ? first - how.window + 1 : 0;
    // Only from the top left can the last query come before the last key.
    const std::int64_t end =
        how.causal == causal_mask::top_left ? each.queries() + std::min(how.lookahead, keys) : keys;
    return {begin, std::min(end, keys)};
}

dims batch_call::lay_out(const std::vector<std::int64_t>& lengths, int heads, bool is_packed, const_view& given_lengths,
                         const_view& offsets, std::vector<std::int64_t>& owners) {
    const auto spare = [] { return in_turn(std::array<std::int64_t, 3>{0, 0, 3}); };
    if (is_packed) {
        owners = {spare()};
        for (const std::int64_t length : lengths)
            owners.push_back(owners.back() + length);
        offsets = add_integers(owners, {owners.size()});
        return {owners.back() + spare(), heads};
    }
    owners.resize(lengths.size());
    std::iota(owners.begin(), owners.end(), 0);
    const std::int64_t padded = std::ranges::max(lengths) + spare();
    if (std::ranges::min(lengths) < padded)
        given_lengths = add_integers(lengths, {lengths.size()});
    return {lengths.size(), heads, padded};
}

mutable_view batch_call::add_input(data_type type, dims shape, std::int64_t size) {
    shape.push_back(size);
    if (form_.order != memory_order::fenced)
        return keep(poisoned(arranged(type, shape)));
    const std::int64_t pitch = memory_page() * 8 / bits_of(type);
    const bool is_packed = shape.size() == 3;
    const host_tensor pages = guarded({u8, {shape[0] * (is_packed ? 1 : shape[2]) * memory_page()}});
    REQUIRE(shape[1] * size <= pitch);
    REQUIRE(mprotect(pages.begin(), pages.size_bytes(), PROT_NONE) == 0);
    return {
        keep(pages).data(), {type, shape}, is_packed ? dims{pitch, size, 1} : dims{shape[2] * pitch, size, pitch, 1}};
}

mutable_view batch_call::add_integers(const std::vector<std::int64_t>& values, const dims& shape) {
    const data_type type = in_turn(std::array{s32, s64});
    const host_tensor dense = guarded({type, shape});
    for (std::int64_t offset = 0; const std::int64_t value : values)
        set_element(dense, offset++, static_cast<double>(value));
    if (form_.order != memory_order::any)
        return keep(dense);
    const mutable_view strided = keep(poisoned(arranged(type, shape)));
    copy(dense.view(), strided);
    return strided;
}

mutable_view batch_call::keep(const host_tensor& tensor) { return inputs_.emplace_back(tensor).view(); }

layout batch_call::arranged(data_type type, const dims& shape) const {
    if (form_.order == memory_order::any)
        return in_turn(every_layout(type, shape, false));
    const bool is_token_major = form_.order == memory_order::token_major;
    if (shape.size() == 3)
        return {type, shape, oracle::dense_strides(shape, is_token_major ? dims{} : dims{1, 0, 2})};
    return {type, shape, oracle::dense_strides(shape, is_token_major ? dims{0, 2, 1, 3} : dims{})};
}

void batch_call::write_tokens(const const_view& from, const mutable_view& to) const {
    if (form_.order == memory_order::fenced && to.shape()[1] > 0)
        REQUIRE(mprotect(to.data(), to.shape()[1] * memory_page(), PROT_READ | PROT_WRITE) == 0);
    copy(from, to);
}

void batch_call::run(stream& on) const {
    for (const host_tensor& output : outputs_)
        output.poison();
    run_attention(how, args, on);
}

std::vector<query_results> batch_call::results(stream& on) const {
    INFO(description());
    run(on);
    std::vector<query_results> all;
    for (std::size_t index = 0; index < sequences_.size(); ++index) {
        query_results& own = all.emplace_back(sequences_[index].queries());
        for (const host_tensor& output : outputs_) {
            const const_view rows = swap_axes(tokens_of(output.view(), query_owners_[index], 0, std::ssize(own)), 0, 1);
            const dims shape = rows.shape();
            const oracle::element_reader elements{rows};
            oracle::walker place{rows, shape};
            for (std::vector<double>& query : own)
                for (std::int64_t left = shape[1] * shape[2]; left > 0; --left, place.advance())
                    query.push_back(elements[place.offset()]);
        }
    }
    return all;
}

void batch_call::check(stream& on) const {
    INFO(description(), ", on ", on.threads(), " threads");
    run(on);
    check_matches(oracle::check_attention(how, args, 5e5));
    std::ranges::for_each(outputs_, check_gaps_untouched);
}

std::string batch_call::description() const {
    std::ostringstream text;
    text << "causal " << static_cast<int>(how.causal) << ", window " << how.window << ", lookahead " << how.lookahead
         << ", scale " << how.scale.value_or(0) << ", soft cap " << how.soft_cap << ", math "
         << static_cast<int>(how.math) << ", invariant " << how.invariant;
    for (const auto& [name, tensor] : {std::pair<const char*, const_view>{"query", args.query},
                                       {"key", args.key},
                                       {"value", args.value},
                                       {"dst", args.dst},
                                       {"mask", args.mask},
                                       {"page table", args.page_table},
                                       {"key scales", args.key_scales},
                                       {"value scales", args.value_scales},
                                       {"slopes", args.alibi_slopes},
                                       {"sinks", args.sinks},
                                       {"log-sum-exp", args.log_sum_exp}})
        if (tensor)
            text << ", " << name << ' ' << summary(tensor);
    text << ", queries and keys";
    for (const sequence& each : sequences_ | std::views::take(10))
        text << ' ' << each.queries() << ':' << each.keys();
    return text.str();
}

void check_same_bits(const query_results& actual, const query_results& expected) {
    REQUIRE(actual.size() == expected.size());
    const auto bits = [](double x) { return std::bit_cast<std::uint64_t>(std::isnan(x) ? double{nan} : x); };
    std::ostringstream difference;
    for (std::size_t query = 0; query < actual.size() && difference.tellp() == 0; ++query)
        if (const auto [ours, theirs] = std::ranges::mismatch(actual[query], expected[query], {}, bits, bits);
            ours != actual[query].end())
            difference << "query " << query << " has " << std::hexfloat << *ours << " for " << *theirs << " at "
                       << ours - actual[query].begin() << " of " << actual[query].size();
    CHECK(difference.str() == "");
}

} // namespace primlet::test
