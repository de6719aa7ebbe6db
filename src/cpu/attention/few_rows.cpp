#include "cpu/attention/few_rows.hpp"

#include "cpu/attention/f64_row.hpp"

namespace primlet::cpu::attention {
namespace {

using std::int64_t;

void point_at(const std::byte** pointers, const tile& rows, int64_t count) {
    const int64_t stride = rows.row_stride * rows.type.bytes();
    // As integers, the compiler makes several addresses at once.
    auto address = reinterpret_cast<std::uintptr_t>(rows.data);
    for (int64_t row = 0; row < count; ++row, address += stride)
        pointers[row] = reinterpret_cast<const std::byte*>(address);
}

/// The kernels take rows in bunches, so the last row stands for those after it, which must not be read.
row_list padded_list(const std::byte** pointers, int64_t count, int64_t size, core::data_type type) {
    if (count > 0)
        std::fill(pointers + count, pointers + key_block, pointers[count - 1]);
    return {pointers, count, size, size * type.bytes(), type.id};
}

} // namespace

few_rows::layout::layout(const head_sizes& sizes)
    : query_pitch(pitch_of(sizes.size)), value_pitch(pitch_of(sizes.value_size)),
      row_floats(query_rows::padded(sizes.rows)), result_floats(2 * row_floats + sizes.rows * value_pitch),
      queries(take(sizes.rows * query_pitch)), slopes(take(row_floats)), row_arrays(take(3 * row_floats)),
      scores(take(sizes.rows * key_block)), mask(take(sizes.rows * key_block)), part(take(result_floats)),
      total(take(result_floats)), transposed_rows(take(2 * query_pitch)),
      transposed(take(query_pitch * transposed_keys)), block(take(cached_block::floats(sizes.size, sizes.value_size))),
      f64_row(take(f64_row_floats(sizes.size, sizes.value_size))) {}

core::range few_rows::shown_in(int64_t block) const {
    return work_.mask.shown(heads_, rows_.queries(), overlap(keys_in(block), heads_.keys_seen()));
}

bool few_rows::reads_in_place() const {
    const auto suits_kernels = [](const core::attention_cache& cache) {
        return cache.rows.column_stride == 1 && cache.size >= least_row_size &&
               cache.rows.type != PRIMLET_F8_E4M3_FNUZ && cache.rows.type != PRIMLET_F8_E5M2_FNUZ;
    };
    return suits_kernels(work_.problem.key) && suits_kernels(work_.problem.value);
}

row_list few_rows::list_in_place(const core::attention_cache& cache, core::range keys, row_pointers& pointers) const {
    if (keys.size() > 0)
        heads_.for_each_page(cache.rows, keys, [&](const tile& rows, int64_t done, int64_t count) {
            point_at(pointers.data() + done, rows, count);
        });
    row_list list = padded_list(pointers.data(), keys.size(), cache.size, cache.rows.type);
    list.is_prefetched =
        prefetches_streams_ || work_.problem.page_table != nullptr || cache.rows.row_stride != cache.size;
    return list;
}

/// `args` has the lists of rows if they are read in place.
void few_rows::attend_block(attend_args& args, core::range keys) const {
    const core::attention_problem& problem = work_.problem;
    cached_block block{work_.tools, heads_, keys, at(places_.block)};
    row_pointers key_copies;
    row_pointers value_copies;
    const auto copy_block = [&] {
        block.read_as_f32(false);
        point_at(key_copies.data(), block.key.rows, keys.size());
        point_at(value_copies.data(), block.value.rows, keys.size());
        args.key = padded_list(key_copies.data(), keys.size(), problem.key.size, {PRIMLET_F32});
        args.value = padded_list(value_copies.data(), keys.size(), problem.value.size, {PRIMLET_F32});
    };
    if (!reads_in_place())
        copy_block();

    args.terms = rows_.terms_for(keys, at(places_.slopes), at(places_.row_arrays));
    args.terms.key_scales = block.key.scales;
    args.terms.value_scales = block.value.scales;
    if (work_.mask.changes(heads_, rows_.queries(), keys)) {
        rows_.read(problem.mask, keys, tile::of(at(places_.mask), key_block));
        args.terms.mask = {at(places_.mask), 1, key_block, !problem.mask.type.is_float()};
    }
    work_.tools.kernels.attend(args);

    // Looking at the keys first would take half as long as attending to them, so only a spoilt block is screened.
    const bool hides = args.terms.mask.values != nullptr || args.terms.begins != nullptr;
    if (!hides || (work_.tools.is_finite(tile::of(args.result.sums, 0), {1, rows_.size()}) &&
                   work_.tools.is_finite(tile::of(args.result.values, args.result.pitch),
                                         {rows_.size(), problem.value.size}))) [[likely]]
        return;
    copy_block();
    block.screen(INFINITY);
    work_.tools.kernels.attend(args);
    for (int64_t row = 0; row < rows_.size(); ++row)
        if (block.taints(args.terms, keys, row))
            args.result.sums[row] = NAN;
}

/// Each block that a query sees leaves its result at result_of(block), and then done() is called.
template <class Place, class Done>
void few_rows::for_each_block(core::range blocks, Place result_of, Done done) const {
    const core::attention_problem& problem = work_.problem;
    std::fill_n(at(places_.queries), rows_.size() * places_.query_pitch, 0.0F);
    rows_.read(problem.query, {0, problem.key.size}, tile::of(at(places_.queries), places_.query_pitch));
    work_.tools.scale(at(places_.queries), rows_.size() * places_.query_pitch, problem);
    rows_.read_slopes(at(places_.slopes));

    attend_args args{};
    args.queries = at(places_.queries);
    args.query_pitch = places_.query_pitch;
    args.rows = rows_.size();
    args.splits_sums = !problem.invariant;
    args.scores = at(places_.scores);
    args.transposed = reinterpret_cast<std::byte*>(at(places_.transposed));
    args.transposed_rows = reinterpret_cast<const std::byte**>(at(places_.transposed_rows));

    // The block after the last is prefetched too, since it is most often this task's next.
    const auto shown_from = [&](int64_t block) {
        core::range keys{};
        for (; block <= blocks.end && keys.size() == 0; ++block)
            keys = shown_in(block);
        return keys;
    };
    const bool in_place = reads_in_place();
    std::array<row_pointers, 2> key_pointers;
    row_pointers value_pointers;
    core::range keys = shown_from(blocks.begin);
    if (in_place)
        args.next_key = list_in_place(problem.key, keys, key_pointers[0]);
    for (int turn = 1; keys.size() > 0 && keys.begin / key_block < blocks.end; turn ^= 1) {
        const int64_t block = keys.begin / key_block;
        const core::range next = shown_from(block + 1);
        if (in_place) {
            args.key = std::exchange(args.next_key, list_in_place(problem.key, next, key_pointers[turn]));
            args.value = list_in_place(problem.value, keys, value_pointers);
        }
        args.result = places_.result_at(result_of(block));
        attend_block(args, std::exchange(keys, next));
        done();
    }
}

void few_rows::start_total(float* total) const {
    std::fill_n(total, places_.result_floats, 0.0F);
    std::fill_n(places_.result_at(total).maxes, places_.row_floats, -FLT_MAX);
}

void few_rows::run() const {
    start_total(at(places_.total));
    for_each_block(
        blocks_of(heads_.keys_seen()), [&](int64_t /*block*/) { return at(places_.part); },
        [&] {
            work_.tools.kernels.merge_rows(places_.result_at(at(places_.total)), places_.result_at(at(places_.part)),
                                           rows_.size());
        });
    finish(at(places_.total));
}

void few_rows::attend(core::range blocks, float* results) const {
    for_each_block(
        blocks, [&](int64_t block) { return results + (block - blocks.begin) * places_.result_floats; }, [] {});
}

void few_rows::merge(core::range blocks, float* results, float* total, bool is_first) const {
    if (is_first)
        start_total(total);
    for (int64_t block = blocks.begin; block < blocks.end; ++block, results += places_.result_floats)
        if (shown_in(block).size() > 0)
            work_.tools.kernels.merge_rows(places_.result_at(total), places_.result_at(results), rows_.size());
}

void few_rows::finish(float* total) const {
    const partial_result result = places_.result_at(total);
    rows_.complete_sums(result.maxes, 1, result.sums, at(places_.row_arrays));
    work_.tools.kernels.divide_rows(result, rows_.size());
    rows_.write(tile::of(result.values, result.pitch), work_.problem.dst, work_.problem.value.size);
    rows_.redo_in_f64(result.sums, at(places_.f64_row));
}

} // namespace primlet::cpu::attention
