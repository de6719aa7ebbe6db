// benchdnn's own inputs. CTest reports these tests as skipped if the folder is missing.
#include "perf/tool.hpp"

#include <filesystem>
#include <map>

namespace primlet::test {

TEST_CASE("each problem of each of benchdnn's files passes, or is skipped for a reason" *
          doctest::test_suite("benchdnn")) {
    struct counts {
        int passed;
        int problems;
        bool operator==(const counts&) const = default;
    };
    std::map<std::string, counts> unseen{{"test_binary_ci", {972, 6040}},
                                         {"test_binary_smoke", {60, 250}},
                                         {"test_conv_smoke", {0, 252}},
                                         {"test_deconv_smoke", {0, 224}},
                                         {"test_eltwise_ci", {528, 4800}},
                                         {"test_eltwise_smoke", {66, 210}},
                                         {"test_gnorm_ci", {0, 3440}},
                                         {"test_lnorm_smoke", {36, 188}},
                                         {"test_matmul_smoke", {208, 208}},
                                         {"test_matmul_grouped_ci", {0, 621}},
                                         {"test_pool_smoke", {0, 396}},
                                         {"test_reduction_smoke", {120, 784}},
                                         {"test_reorder_smoke", {576, 1152}},
                                         {"test_resampling_smoke", {0, 72}},
                                         {"test_softmax_smoke", {72, 104}},
                                         {"shapes_2d_ci", {17, 17}},
                                         {"shapes_bert", {4, 4}},
                                         {"shapes_nlp", {23, 23}}};
    for (const auto& entry : std::filesystem::recursive_directory_iterator{PRIMLET_BENCHDNN_INPUTS}) {
        const std::filesystem::path& file = entry.path();
        if (!entry.is_regular_file() || file.extension() == ".md")
            continue;
        INFO(file.string());
        counts found{};
        for (const nlohmann::json& line :
             json_lines("--" + file.parent_path().filename().string() + " '--batch=" + file.string() + "'")) {
            ++found.problems;
            if (line["status"] == "passed")
                ++found.passed;
            else
                CHECK_MESSAGE((line["status"] == "skipped" && !line.value("reason", "").empty()), line.dump());
        }
        CHECK(found.problems > 0);
        if (const auto expected = unseen.extract(file.filename().string()))
            CHECK_MESSAGE(found == expected.mapped(), found.passed, " of ", found.problems, " passed");
    }
    CHECK(unseen.empty());
}

TEST_CASE("benchdnn's softmax shapes pass in both directions" * doctest::test_suite("benchdnn")) {
    const std::string folder = PRIMLET_BENCHDNN_INPUTS "/softmax/";
    CHECK(column(json_lines("--softmax --dir=FWD_D,BWD_D --batch=" + folder + "shapes_ci --batch=" + folder +
                            "shapes_nlp"),
                 "status") == strings(2 * (4 + 23), "passed"));
}

} // namespace primlet::test
