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
                                         {"test_conv_smoke", {180, 252}},
                                         {"test_deconv_smoke", {160, 224}},
                                         {"test_eltwise_ci", {720, 4800}},
                                         {"test_eltwise_smoke", {90, 210}},
                                         {"test_gnorm_ci", {560, 3440}},
                                         {"test_lnorm_smoke", {36, 188}},
                                         {"test_matmul_smoke", {208, 208}},
                                         {"test_matmul_grouped_ci", {437, 621}},
                                         {"test_pool_smoke", {198, 396}},
                                         {"test_reduction_smoke", {120, 784}},
                                         {"test_reorder_smoke", {576, 1152}},
                                         {"test_resampling_smoke", {24, 72}},
                                         {"test_softmax_smoke", {72, 104}},
                                         {"shapes_resnet_50_v1_5", {23, 23}},
                                         {"shapes_mobilenet", {11, 11}},
                                         {"shapes_mobilenet_dw", {9, 9}},
                                         {"shapes_vgg_11", {10, 10}},
                                         {"shapes_yolov2", {14, 14}},
                                         {"shapes_2d_ci", {17, 17}},
                                         {"shapes_bert", {4, 4}},
                                         {"shapes_nlp", {23, 23}}};
    for (const auto& entry : std::filesystem::recursive_directory_iterator{PRIMLET_BENCHDNN_INPUTS}) {
        const std::filesystem::path& file = entry.path();
        if (!entry.is_regular_file() || file.extension() == ".md")
            continue;
        const auto expected = unseen.extract(file.filename().string());
        if (!runs_next_case())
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
        if (expected)
            CHECK_MESSAGE(found == expected.mapped(), found.passed, " of ", found.problems, " passed");
    }
    CHECK(unseen.empty());
}

TEST_CASE("all of benchdnn's shapes of images pass, channels-last and channels-first" *
          doctest::test_suite("benchdnn")) {
    const auto list = [](const std::string& file) { return " '--batch=" PRIMLET_BENCHDNN_INPUTS "/" + file + "' "; };
    CHECK(column(json_lines("--conv --stag=axb,abx" + list("conv/shapes_basic") + "--deconv --stag=axb,abx" +
                            list("deconv/shapes_ci") + "--pool --tag=axb,abx --alg=max,avg_p" +
                            list("pool/shapes_basic") + "--gnorm --tag=axb,abx" + list("gnorm/shapes_ci") +
                            "--resampling --tag=axb,abx --alg=nearest,linear" + list("resampling/shapes_ci")),
                 "status") == strings(2 * (54 + 48 + 2 * 32 + 10 + 2 * 16), "passed"));
}

TEST_CASE("benchdnn's softmax shapes pass in both directions" * doctest::test_suite("benchdnn")) {
    const std::string folder = PRIMLET_BENCHDNN_INPUTS "/softmax/";
    CHECK(column(json_lines("--softmax --dir=FWD_D,BWD_D --batch=" + folder + "shapes_ci --batch=" + folder +
                            "shapes_nlp"),
                 "status") == strings(2 * (4 + 23), "passed"));
}

} // namespace primlet::test
