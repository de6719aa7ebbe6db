// Runs each example of the manual, among the variables that it takes for granted.
#include "support/staging.hpp"
#include "support/support.hpp"

#include <cmath>
#include <numeric>

namespace primlet::test {
namespace {

using doctest::Approx;

constexpr std::uint16_t bf16_one = 0x3F80;
constexpr std::uint16_t f16_one = 0x3C00;

struct setting {
    engine cpu;
    stream on{cpu};
    const std::int64_t m = 3;
    const std::int64_t n = 4;
    const std::int64_t k = 64;
    const std::int64_t batch = 2;
    const std::int64_t length = 5;

    /// It lasts as long as the test.
    template <class Element = float>
    Element* array(std::int64_t count, Element value = {}) {
        const auto values = std::make_shared<std::vector<Element>>(count, value);
        owned.push_back(values);
        return values->data();
    }

    mutable_view tensor(const dims& shape, float value = 0) { return view(array(count_of(shape), value), shape); }

    mutable_view ones(data_type type, const dims& shape) {
        return view(array(count_of(shape), type == bf16 ? bf16_one : f16_one), type, shape);
    }

    static std::int64_t count_of(const dims& shape) {
        return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies{});
    }

    static float first(const mutable_view& tensor) { return *static_cast<const float*>(tensor.data()); }

    std::vector<std::shared_ptr<void>> owned;
};

} // namespace

TEST_SUITE_BEGIN("manual");

TEST_CASE_FIXTURE(setting, "README.md and matmul.md") {
    const float* const x = array(m * 3072, 1.0F);
    const float* const w = array(3072 * 768, 0.5F);
    const float* const b = array(768, 1.0F);
    float* const y = array(m * 768);
    SUBCASE("README.md") {
#include "README_1.inc"
    }
    SUBCASE("matmul.md, and api.md on scratch") {
#include "matmul_1.inc"

#include "api_3.inc"
    }
    CHECK(y[m * 768 - 1] == 1537);
}

TEST_CASE_FIXTURE(setting, "matmul.md on quantisation") {
    const mutable_view x = tensor({m, k}, 1);
    const mutable_view y = tensor({m, n});
    const const_view codes = view(array<std::uint8_t>(k * n / 2, 0x22), s4, {k, n});
    const const_view scales = ones(f16, {k / 32, n});
#include "matmul_2.inc"
    CHECK(first(y) == 2 * k);
}

TEST_CASE_FIXTURE(setting, "compressed-weights.md") {
    const mutable_view x = tensor({m, k}, 1);
    const mutable_view y = tensor({m, n});
    const const_view codes = view(array<std::uint8_t>(k * n / 2, 0x22), s4, {k, n});
    const const_view scales = ones(f16, {k / 32, n});
    const mutable_view codes_again = view(array<std::uint8_t>(k * n / 2), s4, {k, n});
    const mutable_view scales_again = view(array<std::uint16_t>(k / 32 * n), f16, {k / 32, n});
#include "compressed-weights_1.inc"
    CHECK(first(y) == 2 * k);
    CHECK(*static_cast<const std::uint8_t*>(codes_again.data()) == 0x22);
    CHECK(*static_cast<const std::uint16_t*>(scales_again.data()) == f16_one);
}

TEST_CASE_FIXTURE(setting, "matmul.md on sgemm") {
    const float* const a = array(m * k, 1.0F);
    const float* const b = array(n * k, 2.0F);
    float* const c = array(m * n, 1.0F);
    const auto [lda, ldb, ldc] = std::array{k, k, n};
    const auto [alpha, beta] = std::array{0.5F, 3.0F};
#include "matmul_3.inc"
    CHECK(c[m * n - 1] == k + 3);
}

TEST_CASE_FIXTURE(setting, "from-onednn.md") {
    const auto* const x = array<std::uint8_t>(m * k, 130);
    const auto* const w = array<std::int8_t>(n * k, 3);
    const float* const b = array(n, 1.0F);
    const float* const scales = array(n, 0.25F);
    float* const y = array(m * n);
    const float scale = 0.5F;
    const std::int32_t zero_point = 128;
#include "from-onednn_1.inc"
    CHECK(y[m * n - 1] == 49);
}

TEST_CASE_FIXTURE(setting, "api.md on threads") {
    struct {
        int tasks = 0;
        void for_each(int count, task run) {
            for (int index = 0; index < count; ++index, ++tasks)
                run(index);
        }
    } pool;
#include "api_1.inc"
    const mutable_view x = tensor({1000, 1000});
    softmax{cpu, {.src = x.desc()}}.execute(own, {x, x});
    CHECK(pool.tasks == 8);
    CHECK(all.threads() >= serial.threads());
}

TEST_CASE_FIXTURE(setting, "attention.md") {
    const mutable_view q = tensor({batch, 9, 2, 64}, 1);
    const mutable_view y = tensor({batch, 9, 2, 64});
    const const_view k = ones(f16, {batch, 3, length, 64});
    const const_view v = k;
    const auto* const lengths = array<std::int32_t>(batch, 4);
#include "attention_1.inc"
    CHECK(first(y) == Approx(1));
}

TEST_CASE_FIXTURE(setting, "attention.md on paged caches") {
#include "attention_2.inc"
    const const_view cache = ones(bf16, {3, 8, 16, 64});
    const mutable_view y = tensor({4, 32, 64});
    const std::array lengths{20, 5};
    const std::array offsets{0, 3, 4};
    const std::array table{2, 0, 1, -1};
    serve.execute(on, {.query = tensor({4, 32, 64}, 1),
                       .key = cache,
                       .value = cache,
                       .dst = y,
                       .key_lengths = view(lengths, {2}),
                       .query_offsets = view(offsets, {3}),
                       .page_table = view(table, {2, 2})});
    CHECK(first(y) == Approx(1));
    CHECK(first(slice(y, 0, 3, 1)) == Approx(1));
}

TEST_CASE_FIXTURE(setting, "embedding.md") {
    const auto [heads, key_heads, size] = std::array<std::int64_t, 3>{4, 2, 8};
    const mutable_view projected = tensor({3, (heads + 2 * key_heads) * size}, 2);
    const mutable_view cache = tensor({2, 2 * key_heads, 16, size});
    const mutable_view y = tensor({3, heads, size});
    const auto list = [&](const dims& shape, std::initializer_list<std::int32_t> values) {
        auto* const kept = array<std::int32_t>(count_of(shape));
        std::ranges::copy(values, kept);
        return view(kept, shape);
    };
    const const_view positions = list({3, 1}, {0, 1, 0});
    const const_view slots = list({3}, {16, 17, 0});
    const const_view offsets = list({3}, {0, 2, 3});
    const const_view lengths = list({2}, {2, 1});
    const const_view page_table = list({2, 1}, {1, 0});
    const tensor_desc pages{f32, {2, key_heads, 16, size}};
    const rope turn{cpu, {.src = {f32, {dynamic, dynamic, size}}, .positions = positions.desc()}};
    const scatter remember{
        cpu, {.src = {f32, {3, 2 * key_heads, size}}, .indices = slots.desc(), .dst = swap_axes(cache, 1, 2).desc()}};
    const attention attend{cpu,
                           {.query = {f32, {dynamic, heads, size}},
                            .key = pages,
                            .value = pages,
                            .key_lengths = lengths.desc(),
                            .query_offsets = offsets.desc(),
                            .page_table = page_table.desc(),
                            .causal = causal_mask::bottom_right}};
#include "embedding_1.inc"

#include "embedding_2.inc"
    CHECK(first(y) == Approx(2));
}

TEST_CASE_FIXTURE(setting, "cast_transpose.md") {
    const auto [r, c] = std::array{m, n};
    const auto* const x = array(r * c, bf16_one);
    auto* const q = array<std::uint8_t>(r * c);
    auto* const qt = array<std::uint8_t>(r * c);
    const float scale = 2;
    float amax = 0;
    float inverse = 0;
#include "cast_transpose_1.inc"
    CHECK((q[0] == 0x40 && qt[r * c - 1] == 0x40 && amax == 1 && inverse == 0.5F));
}

TEST_CASE_FIXTURE(setting, "eltwise.md") {
    const mutable_view x = tensor({m, 3072}, 1);
    const const_view lengths = tensor({m, 1}, 2);
    const const_view fused = ones(bf16, {m, 2 * n});
    const mutable_view y = ones(bf16, {m, n});
#include "eltwise_1.inc"
    CHECK(first(x) == Approx(0.841345 / 2));
    CHECK(*static_cast<const std::uint16_t*>(y.data()) == 0x3F3B);
}

TEST_CASE_FIXTURE(setting, "gather.md") {
    const const_view table = ones(bf16, {49152, 576});
    const auto* const tokens = array<std::int32_t>(batch * length, 49151);
    float* const x = array(batch * length * 576);
#include "gather_1.inc"
    CHECK(x[batch * length * 576 - 1] == 1);
}

TEST_CASE_FIXTURE(setting, "scatter.md") {
    const std::int64_t tokens = 1;
    const const_view keys = tensor({tokens, 8, 64}, 2);
    const auto* const slots = array<std::int32_t>(tokens, 16 + 3);
    const mutable_view cache = ones(bf16, {2, 8, 16, 64});
#include "scatter_1.inc"
    const auto* const last_head = static_cast<const std::uint16_t*>(pick(pick(cache, 0, 1), 0, 7).data());
    CHECK(last_head[3 * 64 - 1] == bf16_one);
    CHECK(last_head[3 * 64 + 1] == 0x4000);
}

TEST_CASE_FIXTURE(setting, "top_k.md") {
    const std::int64_t tokens = 3;
    float* const scores = array(tokens * 32);
    scores[32 + 20] = 5;
    float* const best = array(tokens * 8);
    auto* const ids = array<std::int32_t>(tokens * 8);
#include "top_k_1.inc"
    CHECK(best[8] == 5);
    CHECK(ids[8] == 20);
    CHECK(ids[9] == 0);
}

TEST_CASE_FIXTURE(setting, "masked_select.md") {
    const std::int64_t rows = 3;
    const std::int64_t capacity = 1000;
    const float* const x = array(rows * 384, 7.0F);
    const bool is_real[]{true, false, true};
    float* const out = array(capacity);
#include "masked_select_1.inc"

#include "masked_select_2.inc"
    CHECK(kept.to_vector<float>(on) == std::vector<float>(768, 7));
    CHECK((count == 768 && out[767] == 7 && out[768] == 0));
}

TEST_CASE_FIXTURE(setting, "norm.md") {
    const const_view update = tensor({m, 576}, 1);
    const const_view weight = ones(bf16, {576});
    const mutable_view state = tensor({m, 576}, 2);
    const mutable_view normalised = tensor({m, 576});
#include "norm_1.inc"
    CHECK(first(state) == 3);
    CHECK(first(normalised) == Approx(1));
}

TEST_CASE_FIXTURE(setting, "quantize.md") {
    const float* const w = array(k * n, 7.5F);
    auto* const codes = array<std::uint8_t>(k * n / 2);
    auto* const scales = array<std::uint16_t>(k / 32 * n);
#include "quantize_1.inc"
    CHECK((codes[0] == 0x77 && scales[0] == f16_one));
}

TEST_CASE_FIXTURE(setting, "reduction.md") {
    const std::int64_t tokens = 4;
    const auto* const x = array(batch * tokens * 384, bf16_one);
    float* const y = array(batch * 384);
#include "reduction_1.inc"
    CHECK(y[batch * 384 - 1] == 1);
}

TEST_CASE_FIXTURE(setting, "group_norm.md") {
    const mutable_view image = tensor({batch, 64, m, n}, 5);
    const const_view weight = tensor({64}, 3);
    const const_view bias = tensor({64}, 1);
#include "group_norm_1.inc"
    CHECK(first(image) == Approx(1 / (1 + std::exp(-1))));
}

TEST_CASE_FIXTURE(setting, "experts.md") {
    const std::int64_t tokens = 3;
    const std::int64_t count = 4;
    const std::int64_t width = 16;
    const std::int64_t inner = 8;
    const const_view x = tensor({tokens, width}, 1);
    const const_view gate_up_proj = tensor({count, 2 * inner, width}, 2);
    const const_view down_proj = tensor({count, width, inner}, 0.25);
    const const_view ids = view(array<std::int32_t>(tokens * 2, 1), {tokens, 2});
    const const_view scores = tensor({tokens, 2}, 0.5);
    const mutable_view y = tensor({tokens, width});
#include "experts_1.inc"
    CHECK(first(y) == Approx(2048));

    const const_view rows = tensor({5, k}, 1);
    const const_view w = tensor({3, k, n}, 0.5);
    const mutable_view products = tensor({5, n});
#include "experts_2.inc"
    CHECK(first(products) == 32);
}

TEST_CASE_FIXTURE(setting, "convolution.md") {
    const mutable_view image = tensor({batch, 32, 8, 8}, 1);
    const mutable_view features = tensor({batch, 64, 8, 8});
    const float* const w = array(64 * 32 * 9, 0.5F);
    const float* const b = array(64, 1.0F);
#include "convolution_1.inc"
    CHECK(first(features) == Approx(65));
}

TEST_CASE_FIXTURE(setting, "pooling.md") {
    const mutable_view image = tensor({batch, 64, 4, 4});
    const mutable_view pooled = tensor({batch, 64, 2, 2});
    const mutable_view features = tensor({batch, 64, 1, 1});
    *static_cast<float*>(image.data()) = 8;
#include "pooling_1.inc"
    CHECK((first(pooled) == 8 && first(features) == 2));
}

TEST_CASE_FIXTURE(setting, "resampling.md") {
    const mutable_view image = tensor({batch, 8, m, n});
    const mutable_view doubled = tensor({batch, 8, 2 * m, 2 * n});
    *static_cast<float*>(image.data()) = 8;
#include "resampling_1.inc"
    CHECK((first(doubled) == 8 && first(slice(doubled, 3, 1, 1)) == 6));
}

TEST_CASE_FIXTURE(setting, "reorder.md") {
    const auto [r, c] = std::array{m, n};
    float* const x = array(r * c);
    auto* const y = array<std::uint16_t>(r * c);
    x[1] = 1;
#include "reorder_1.inc"
    CHECK((y[r] == bf16_one && y[1] == 0));
}

TEST_CASE_FIXTURE(setting, "rope.md") {
    const std::int64_t heads = 2;
    const mutable_view query = tensor({batch, heads, length, 64}, 1);
    const auto* const ids = array<std::int32_t>(batch * length, 1);
#include "rope_1.inc"
    CHECK(first(query) == Approx(std::cos(1) - std::sin(1)));
}

TEST_CASE_FIXTURE(setting, "softmax.md") {
    const float* const x = array(m * n);
    float* const y = array(m * n);
    float* const dy = array(m * n);
    float* const dx = array(m * n);
    dy[0] = 1;
#include "softmax_1.inc"
    CHECK((y[0] == 0.25F && dx[0] == 0.1875F && dx[1] == -0.0625F));
}

TEST_SUITE_END();

TEST_CASE_FIXTURE(setting, "gpu.md" * doctest::test_suite("cuda_matmul")) {
    const without_staging as_they_are;
    stream callers{tested_engine()};
    void* const my_cuda_stream = callers.native();
    memory x{tested_engine(), {f16, {m, n}}};
    const memory y{tested_engine(), {f16, {m, n}}};
    x.write(callers, array(m * n, f16_one), x.size_bytes());
    void* const device_x = x.data();
    void* const device_y = y.data();
#include "gpu_1.inc"
    auto* const result = array<std::uint16_t>(m * n);
    y.read(callers, result, y.size_bytes());
    CHECK(result[0] == 0x3400);
}

TEST_CASE("gpu.md's graph" * doctest::test_suite("gpu")) {
    const without_staging as_they_are;
    const engine& gpu = tested_engine();
    stream on{gpu};
    const std::array values{10.0F, 11.0F, 12.0F};
    memory rows{gpu, {f32, {3, 1}}};
    const memory result{gpu, {f32, {1, 1}}};
    rows.write(on, values.data(), sizeof values);
    const const_view table = rows.view();
    const mutable_view row = result.view();
#include "gpu_2.inc"
    CHECK(result.to_vector<float>(on) == std::vector{12.0F});
}

} // namespace primlet::test
