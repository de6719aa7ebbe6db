#include "core/arithmetic.hpp"
#include "gpu/attention/decoding.hpp"
#include "gpu/attention/fma_products.hpp"
#include "gpu/attention/prompts.hpp"

#ifdef PRIMLET_HAS_TENSOR_CORES
#include "gpu/attention/tensor_products.hpp"
#endif

#include <algorithm>

namespace primlet::gpu::attention {
namespace {

constexpr int decoding_sharers = 4;

/// Calls visit(std::type_identity<Products>{}).
template <int Sharers, class Visit>
void with_products([[maybe_unused]] product_kind kind, Visit visit) {
#ifdef PRIMLET_HAS_TENSOR_CORES
    const auto sized = [&]<primlet_type Type>() {
        if (kind.head_size == 64)
            visit(std::type_identity<tensor_products<Type, 64, Sharers>>{});
        else if (kind.head_size == 128)
            visit(std::type_identity<tensor_products<Type, 128, Sharers>>{});
        else
            visit(std::type_identity<tensor_products<Type, 256, Sharers>>{});
    };
    if (kind.type == PRIMLET_BF16)
        return sized.template operator()<PRIMLET_BF16>();
    if (kind.type == PRIMLET_F16)
        return sized.template operator()<PRIMLET_F16>();
#endif
    visit(std::type_identity<fma_products<Sharers>>{});
}

} // namespace

int shared_bytes_of(product_kind kind) {
    int most = 0;
    const auto take = [&]<class Products>(std::type_identity<Products>) {
        most = std::max<int>(most, sizeof(typename tile_loop<Products>::storage));
    };
    with_products<1>(kind, take);
    with_products<decoding_sharers>(kind, take);
    return most;
}

void launch_decoding(native_stream queue, const attention_args& args, product_kind kind, decoding_blocks blocks) {
    const std::int64_t slices = args.key_heads * args.slices * args.partials.sequences;
    const std::int64_t usual_queries =
        core::ceil_div(args.queries.room, args.queries.packed ? std::max<std::int64_t>(args.batch, 1) : 1);
    const auto stride = static_cast<int>(std::min<std::int64_t>(usual_queries, args.few_queries));
    const auto row_tiles = static_cast<int>(core::ceil_div(std::int64_t{stride} * args.group, few_rows));
    const std::int64_t working = slices * blocks.shares * row_tiles;
    const auto early = static_cast<int>(std::min<std::int64_t>(working, blocks.most_early));
    with_products<decoding_sharers>(kind, [&]<class Products>(std::type_identity<Products>) {
        launch(queue,
               decoding_kernel<Products>{args, working, row_tiles * few_rows, early, blocks.shares, blocks.sweepers},
               working + blocks.sweepers);
    });
    if (working == 0)
        return;
    launch(queue, merge_kernel{args, stride}, slices * args.group * stride, args.slice_columns);
}

void launch_prompts(native_stream queue, const attention_args& args, product_kind kind) {
    with_products<1>(kind, [&]<class Products>(std::type_identity<Products>) {
        const std::int64_t padded_tiles = core::ceil_div(std::int64_t{args.queries.room} * args.group, Products::rows);
        const std::int64_t tiles = args.queries.packed ? padded_tiles + args.batch : padded_tiles * args.batch;
        launch(queue, prompt_kernel<Products>{args, padded_tiles}, tiles * args.slices * args.key_heads);
    });
}

} // namespace primlet::gpu::attention
