// A thread decodes one short run of a block, so that neighbouring threads write neighbouring vectors.
#include "gpu/dequantize/launch.hpp"

#include "core/arithmetic.hpp"
#include "gpu/device/blocks.hpp"
#include "gpu/device/indices.hpp"

namespace primlet::gpu {
namespace {

struct dequantize_kernel {
    using run = block_run<dequantize_run>;
    using offsets = pack<std::int64_t, dequantize_args::roles>;
    static constexpr int most_threads = 256;

    PRIMLET_DEVICE void operator()(std::int64_t block) const {
        const std::int64_t thread = block * most_threads + thread_index();
        if (thread >= args.runs)
            return;
        const offsets place = offsets_of(args.places, thread);
        const run::values x = decoded(place);
        const typed_pointer dst = args.tensors[dequantize_args::dst];
        with_narrow_format(dst.type, [&](auto format) {
            using stored = stored_of<decltype(format)>;
            pack<stored, dequantize_run> own;
            for_each_of<dequantize_run>([&](int index) { own[index] = format.encode(x[index]); });
            stored* const to = reinterpret_cast<stored*>(dst.data) + place[dequantize_args::dst];
            args.aligned ? store_pack(to, own) : scatter_pack(to, args.dst_stride, dequantize_run, own);
        });
    }

    [[nodiscard]] PRIMLET_DEVICE run::values decoded(const offsets& place) const {
        std::int64_t offset = place[dequantize_args::src];
        if (const typed_pointer indices = args.tensors[dequantize_args::indices]; indices.data != nullptr) {
            const std::int64_t row = load_index(indices, place[dequantize_args::indices]);
            if (row < 0 || row >= args.rows) {
                report(args.bad_index);
                return run::values::of(0);
            }
            offset += row * args.row_stride;
        }
        const typed_pointer src = args.tensors[dequantize_args::src];
        const auto* const bytes = reinterpret_cast<const std::uint8_t*>(src.data);
        return run{bytes + (offset >> args.block_bits) * args.block_bytes,
                   static_cast<int>(offset & ((1 << args.block_bits) - 1))}
            .decode(src.type);
    }

    dequantize_args args;
};

} // namespace

void launch_dequantize(native_stream queue, const dequantize_args& args) {
    launch(queue, dequantize_kernel{args}, core::ceil_div(args.runs, dequantize_kernel::most_threads));
}

} // namespace primlet::gpu
