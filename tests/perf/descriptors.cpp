// What benchdnn's descriptors of images mean. The library's trace shows which call a command made.
#include "perf/tool.hpp"

namespace primlet::test {

TEST_SUITE_BEGIN("perf");

TEST_CASE("a descriptor's missing axes, output and padding are deduced as in benchdnn") {
    check_calls("--conv ", {{"ic3oc4iw9kw3", "dst:f32:2x4x7"},
                            {"mb1ic3oc4_ih9kh3sh2ph1", "dst:f32:1x4x5x5"},
                            {"--mb=3 mb1ic3oc4id5kd2dd1", "dst:f32:3x4x3x3x3"},
                            {"ic3oc4ih9kh3_iw5kw1", "dst:f32:2x4x7x5"},
                            {"ic3oc4ih9kh3sw1pw0dw0", "dst:f32:2x4x7x7"},
                            {"ic3oc4iw9kw3dw2", "dilation=3"},
                            {"ic3oc4iw9ow9kw4", "padding=1 padding_end=2"},
                            {"ic3oc4iw8ow4kw1sw2", "padding=0 padding_end=0"},
                            {"g2ic4oc6iw5kw3", "weights:f32:6x2x3:packed"}});
    check_calls("--deconv ", {{"g2ic4oc6iw5kw3", "weights:f32:4x3x3:packed"},
                              {"ic3oc4iw5kw4sw2pw1", "dst:f32:2x4x10"},
                              {"ic3oc4iw5ow9kw3sw2", "padding=1 padding_end=1"},
                              {"ic3oc4iw5ow13kw3sw2pw0", "output_padding=2"}});
    check_calls("--pool ", {{"ic3iw9kw3", "dst:f32:2x3x7"},
                            {"ic3iw8ow4kw3sw2", "padding=0 padding_end=1"},
                            {"ic3ih7oh2", "output_size=2x2"},
                            {"--alg=pooling_avg_include_padding ic3iw4kw2", "algorithm=average_with_padding"}});
    check_calls("", {{"--resampling --alg=resampling_linear ic3ih4oh6iw5ow2", "dst:f32:2x3x6x2"},
                     {"--gnorm g2ic4", "epsilon=0.0625"},
                     {"--gnorm g2ic4iw3eps1e-3", "epsilon=0.001"}});
    CHECK(problems("--pool ic3iw4_kw2_nname") == strings{"--pool ic3iw4_kw2_n\"name\""});
}

TEST_CASE("an image is channels-last by default, and a tag of the weights has oneDNN's axes") {
    check_calls("--conv ", {{"ic3oc4iw5kw1", "dst:f32:2x4x5:20x1x4"},
                            {"--stag=abx ic3oc4iw5kw1", "dst:f32:2x4x5:20x5x1"},
                            {"--attr-post-ops=add:f32:per_tensor ic3oc4iw5kw1", "post_op0:f32:2x4x5:20x1x4"},
                            {"--wtag=wio ic3oc4iw5kw2", "weights:f32:4x3x2:1x4x12"},
                            {"--wtag=wigo g2ic6oc4iw5kw2", "weights:f32:4x3x2:1x4x12"},
                            {"--wtag=goiw g3ic6oc3iw5kw2", "weights:f32:3x2x2:4x2x1"}});
    check_calls("", {{"--deconv --wtag=oiw ic3oc4iw5kw2", "weights:f32:3x4x2:2x6x1"},
                     {"--pool --tag=abx:axb ic3iw4kw1", "src:f32:2x3x4:12x4x1 dst:f32:2x3x4:12x1x3"}});
}

TEST_CASE("a convolution's bias, algorithm and scales are benchdnn's") {
    check_calls("--conv ", {{"ic3oc4iw5kw1", "bias:f32:4"},
                            {"--dir=FWD_I --bia-dt=bf16 ic3oc4iw5kw1", "bias:bf16:4"},
                            {"--alg=WINO ic3oc4iw5kw1", "math=relaxed"},
                            {"--alg=auto --attr-fpmath=tf32 ic3oc4iw5kw1", "math=tf32"},
                            {"--dt=u8:s8:f32 --attr-scales=wei:per_oc g2ic4oc6iw5kw1", "weights_scales:f32:6"},
                            {"--dt=u8:s8:u8 --attr-scales=dst:2 ic3oc4iw5kw1", "dst_scales:f32:4"}});
    CHECK(trace_of("--conv --dir=FWD_I ic3oc4iw5kw1").find("bias") == std::string::npos);
}

TEST_CASE("a 3x3 layer takes Winograd's method only where its mode permits that") {
    check_calls("--conv --attr-fpmath=", {{"relaxed ic32oc32ih12kh3ph1", "algorithm=winograd"}});
    CHECK(trace_of("--conv ic32oc32ih12kh3ph1").find("winograd") == std::string::npos);
}

TEST_CASE("a problem on images that primlet lacks is skipped with the reason") {
    check_skips({{"--conv --dir=BWD_WB ic3oc4iw5kw1", "forward"},
                 {"--conv ic3oc4iw9ow3kw3pw0", "negative padding"},
                 {"--conv --attr-post-ops=dw:k3s1p1:u8 ic3oc4iw5kw1", "dw"},
                 {"--conv --dt=u8:s8:f32 --attr-zero-points=src:per_dim_1 ic3oc4iw5kw1", "one zero point for src"},
                 {"--conv --stag=aBx16b ic3oc4iw5kw1", "blocked"},
                 {"--deconv --wtag=goiw g2ic4oc4iw5kw1", "groups"},
                 {"--pool --attr-post-ops=add:f32 ic3iw4kw2", "--attr-post-ops"},
                 {"--pool --dt=u8:f32 ic3iw4kw2", "keeps the type"},
                 {"--gnorm --flags=GCH g2ic4iw3", "statistics"},
                 {"--gnorm --attr-post-ops=mul:f32:per_oc g2ic4iw3", "no operand"}});
}

TEST_CASE("a bad descriptor is an error that names its entry or its sizes") {
    check_usage_error("--conv ic3iw5kw1", {"lacks the entry oc"});
    check_usage_error("--conv ic3oc4ih5kh3iw5", {"lacks the entry kw"});
    check_usage_error("--conv ic3oc4", {"an image and a kernel"});
    check_usage_error("--conv ic3oc4id5kd1iw5kw1", {"axes dw"});
    check_usage_error("--conv g2ic3oc4iw5kw1", {"ic is 3", "2 groups"});
    check_usage_error("--conv ic3oc4iw5kw7", {"size of 5", "spans 7"});
    check_usage_error("--conv ic3oc4iw5kw1sw0", {"entry sw", "got 0"});
    check_usage_error("--conv ic3oc4iw5kw1pw-1", {"entry pw", "got -1"});
    check_usage_error("--deconv ic3oc4iw9223372036854775807kw1sw9", {"entry iw"});
    check_usage_error("--conv ic600oc1ih600000kh1", {"too big"});
    check_usage_error("--pool ic3iw8ow4sw2", {"no kernel"});
    check_usage_error("--resampling ic3iw8", {"lacks the entry ow"});
    check_usage_error("--gnorm g3ic4iw3", {"3", "4"});
}

TEST_SUITE_END();
} // namespace primlet::test
