#include "matmul/product.hpp"

namespace primlet::test {
TEST_SUITE_BEGIN("matmul");

TEST_CASE("sgemm follows BLAS for every transposition, alpha and beta") {
    constexpr int m = 13;
    constexpr int n = 70;
    constexpr int k = 29;
    const auto stored = [](char trans, int rows, int columns) {
        return trans == 'N' || trans == 'n' ? layout{f32, {rows, columns}, {columns + 2, 1}}
                                            : layout{f32, {rows, columns}, {1, rows + 2}};
    };
    const auto leading = [](const host_tensor& matrix) { return std::ranges::max(matrix.arrangement().strides); };
    for (const char transa : {'N', 't', 'C'})
        for (const char transb : {'n', 'T', 'c'})
            for (const float alpha : {1.0F, -0.5F})
                for (const float beta : {0.0F, 1.0F, 2.5F}) {
                    const product p{stored(transa, m, k), stored(transb, k, n), stored('N', m, n)};
                    beta == 0 ? p.dst.poison() : p.dst.fill_uniform(9);
                    const host_tensor before = p.dst.clone();
                    REQUIRE(primlet_sgemm(transa, transb, m, n, k, alpha, floats(p.src), leading(p.src),
                                          floats(p.weights), leading(p.weights), beta, floats(p.dst),
                                          leading(p.dst)) == PRIMLET_SUCCESS);
                    check_matches(oracle::check_matmul(
                        {{p.src.view()}, {p.weights.view()}, {}, {{linear(alpha).raw}, {sum(beta).raw, before.view()}}},
                        {p.dst.view()}));
                }
}

TEST_CASE("sgemm does not read what BLAS does not") {
    const float one = 1;
    float c = nan;
    CHECK(primlet_sgemm('N', 'N', 1, 1, 1, 1, &one, 1, &one, 1, 0, &c, 1) == PRIMLET_SUCCESS);
    CHECK(c == 1);
    CHECK(primlet_sgemm('N', 'N', 1, 1, 1, 0, &nan, 1, nullptr, 1, 3, &c, 1) == PRIMLET_SUCCESS);
    CHECK(c == 3);
    CHECK(primlet_sgemm('N', 'N', 1, 1, 0, nan, nullptr, 1, nullptr, 1, 2, &c, 1) == PRIMLET_SUCCESS);
    CHECK(c == 6);
    c = nan;
    CHECK(primlet_sgemm('N', 'N', 1, 1, 1, 0, &nan, 1, &nan, 1, 0, &c, 1) == PRIMLET_SUCCESS);
    CHECK(c == 0);
    CHECK(primlet_sgemm('N', 'N', 0, 5, 5, 1, nullptr, 5, nullptr, 5, 0, nullptr, 5) == PRIMLET_SUCCESS);
}

TEST_CASE("sgemm refuses bad arguments by their BLAS names, and writes nothing") {
    const std::vector<float> a(16, 1);
    std::vector<float> c(16, 7);
    const auto call = [&](char transa, std::int64_t m, const float* left, std::int64_t lda, std::int64_t ldb,
                          std::int64_t ldc) {
        return
            [=, &a, &c] { check(primlet_sgemm(transa, 'T', m, 3, 4, 1, left, lda, a.data(), ldb, 0, c.data(), ldc)); };
    };
    check_refused(call('X', 2, a.data(), 4, 4, 3), {"transa", "'X'", "expected"});
    check_refused(call('N', -1, a.data(), 4, 4, 3), {"m is -1"});
    check_refused(call('N', 2, a.data(), 3, 4, 3), {"lda is 3", "at least 4"});
    check_refused(call('N', 2, a.data(), 4, 3, 3), {"ldb is 3", "at least 4"});
    check_refused(call('N', 2, a.data(), 4, 4, 2), {"ldc is 2", "at least 3"});
    check_refused(call('N', 2, nullptr, 4, 4, 3), {"a: ", "null"});
    check_refused(call('N', 2, c.data(), 4, 4, 3), {"c overlaps a"});
    check_refused(call('N', INT64_MAX, a.data(), 4, 4, 3), {"overflow"});
    CHECK(c == std::vector<float>(16, 7));
}

TEST_SUITE_END();
} // namespace primlet::test
