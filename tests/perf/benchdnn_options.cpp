// What benchdnn's options mean. The library's trace shows which call a command made.
#include "perf/tool.hpp"

namespace primlet::test {

TEST_SUITE_BEGIN("perf");

TEST_CASE("a policy has benchdnn's mask for its driver, argument and rank") {
    struct shapes {
        std::string policy;
        std::string usual;
        std::string of_matmul;
    };
    for (const auto& [policy, usual, of_matmul] : {shapes{"per_oc", "1x3x1x1", "1x1x1x6"},
                                                   {"PER_OCIC", "2x3x1x1", "1x1x4x6"},
                                                   {"per_dim_0", "2x1x1x1", "2x1x1x1"},
                                                   {"per_dim_1", "1x3x1x1", "1x1x1x6"},
                                                   {"per_dim_01", "2x3x1x1", "2x3x1x1"},
                                                   {"per_dim_2", "1x1x4x1", "1x1x4x1"},
                                                   {"per_dim_3", "1x1x1x6", "1x1x1x6"},
                                                   {"per_tensor", "2x3x4x6", "2x3x4x6"},
                                                   {"5", "2x1x4x1", "2x1x4x1"}}) {
        const std::string on_product = policy + " 2x3x4x32:2x3x32x6";
        check_calls("--matmul --dt=s8:s8:f32 --attr-", {{"post-ops=add:f32:" + on_product, "post_op0:f32:" + usual},
                                                        {"scales=dst:" + on_product, "dst_scales:f32:" + of_matmul}});
        check_calls("--reorder --attr-", {{"scales=src:" + policy + " 2x3x4x6", "src_scales:f32:" + usual}});
    }
    check_calls("--matmul --attr-post-ops=", {{"add:f32:per_oc 2x8x16:2x16x32", "post_op0:f32:1x8x1"},
                                              {"add:f32:per_oc 8x16:16x32", "post_op0:f32:1x32"},
                                              {"add:f32:host_scalar 8x16:16x32", "post_op0:f32:1x1"}});
    check_calls("--quantize ", {{"--attr-scales=dst:per_oc 1x8x16", "dst_scales:f32:1x1x16"}});
}

TEST_CASE("scales and zero points take a value after common or a mask of 0") {
    check_calls("--matmul --dt=s8:s8:f32 ",
                {{"--attr-scales=wei:0:2 2x3:3x4", "weights_scales:f32:1x1"},
                 {"--attr-scales=wei:0:2:bf16 2x3:3x4", "weights_scales:bf16:1x1"},
                 {"--attr-scales=src0:common:1e+1+wei:host_scalar:0.5f 2x3:3x4",
                  "src_scales:f32:1x1:0x0 weights_scales:f32:1x1"},
                 {"--attr-zero-points=wei:0:-2:s8+src:per_ocic:u8:1x32 2x64:64x4",
                  "src_zero_points:u8:2x2:2x1 weights_zero_points:s8:1x1"},
                 {"--attr-scales=wei:per_oc+wei:common:2 2x3:3x4", "weights_scales:f32:1x1"}});
}

TEST_CASE("a tag may name its axes, or have a wildcard") {
    check_calls("--softmax --stag=", {{"ntc 2x3x4", ":4x8x1 dst:f32:2x3x4:4x8x1"},
                                      {"nt 2x3", ":1x2 dst:f32:2x3:1x2"},
                                      {"nwc 2x3x4", ":12x1x3 dst:f32:2x3x4:12x1x3"},
                                      {"chwn 2x3x4x5", ":1x40x10x2"},
                                      {"hwio 2x3x4x5", ":1x2x30x6"},
                                      {"wigo 2x3x4x5", ":3x1x6x24"},
                                      {"ldgoi 2x3x4x5x6", ":360x120x1x24x4"},
                                      {"ldnc 2x3x4x5", ":60x20x5x1"},
                                      {"xcab 2x3x4x5", ":3x1x6x24"},
                                      {"xba 2x3", ":1x2"},
                                      {"aby 2x3x4x5", ":60x20x1x4"},
                                      {"axb --axis=0 7", ":1 dst:f32:7:1"}});
    check_calls("--lnorm --tag=", {{"ntc:any --stat_tag=nt 2x3x4", ":4x8x1 dst:f32:2x3x4:4x8x1"}});
    check_calls("--binary --stag=", {{"axb:any 2x3x4:2x3x4", ":12x1x3 operand:f32:2x3x4:12x1x3 dst:f32:2x3x4:12x1x3"}});
}

TEST_CASE("benchdnn's other spellings run as it means them") {
    check_calls(
        "",
        {{"--eltwise --mb=7 2x3", "src:f32:7x3"},
         {"--softmax --mb=7 --dir=bwd_d 2x3", "diff_src:f32:7x3"},
         {"--eltwise --alg=eltwise_tanh_use_dst_for_bwd --dir=FWD_I 2x3", "algorithm=tanh"},
         {"--eltwise --alg=CLIP_V2_DST --alpha=-1 --beta=+2 2x3", "alpha=-1 beta=2"},
         {"--reduction 4x3x2:4", "dst:f32:4x1x1"},
         {"--reorder --runtime-dim-mask=63 --oflag= --cross-engine=none --attr-scales=src:per_dim_1 2x3",
          "src:f32:2x3"},
         {"--lnorm --flags=none 2x3", "layer_norm"},
         {"--lnorm --flags=none 2x3", "src:f32:2x3:3x1 dst"},
         {"--matmul --attr-post-ops=linear:2:1e+1:1+binary_mul:f16:3:ba 2x3:3x4", "post_op0=linear:2:10 post_op1=mul"},
         {"--matmul --attr-post-ops=binary_mul:f16:3:ba 2x3:3x4", "post_op0:f16:2x4:1x2"},
         {"--matmul --attr-post-ops=add:f32:3:any:8x1 2x3:3x4", "post_op0:f32:2x4:8x1"},
         {"--matmul --dt=bf16 --attr-post-ops=sum:2:0:bf16 2x3:3x4", "post_op0=sum:2"},
         {"--matmul --runtime_dims_masks=:3 --attr-fpmath=BF16:true 2x3:3x4", "math=bf16"},
         {"--matmul --attr-fpmath=relaxed 2x3:3x4", "math=relaxed"},
         {"--matmul --attr-fpmath=f16 2x3:3x4", "math=tf32"},
         {"--matmul --attr-fpmath=any 2x3:3x4", "math=bf16"},
         {"--matmul --runtime_dims_masks=1 2x3:3x4", "weights:f32:3x4:packed"},
         {"--matmul --attr-dropout=0 --attr-rounding-mode=dst:environment --encoding=:: 2x3:3x4", "dst:f32:2x4"},
         {"--matmul --attr-post-ops=prelu:per_oc+soft_relu:2 2x3:3x4", "post_op0=prelu post_op1=softplus:2"},
         {"--matmul --attr-post-ops=prelu 2x3:3x4", "post_op0:f32:1x1"},
         {"--mode=R --buffer-prefix=a --softmax 2x3", "src:f32:2x3"}});
    CHECK(problems("--matmul --bia-dt=undef,f32 --bia_mask=2,3 2x3:3x4").size() == 3);
}

TEST_CASE("a valid problem that primlet lacks is skipped with the reason") {
    for (const auto& [option, reason] : cases{{"--wtag=BA16a64b", "blocked"},
                                              {"--wtag=OIhw4i16o4i", "blocked"},
                                              {"--stag=aBx16b", "blocked"},
                                              {"--stag=nchw", "not for 2 dimensions"},
                                              {"--dt=f4_e2m1", "f4_e2m1"},
                                              {"--dt=f32:u2:f32", "u2"},
                                              {"--dt=s32", "src is s32"},
                                              {"--attr-post-ops=round", "round"},
                                              {"--attr-post-ops=linear:2:1:3", "scale"},
                                              {"--attr-post-ops=sum:1:2", "zero point"},
                                              {"--dt=bf16 --attr-post-ops=sum:1:0:f32", "type of its own"},
                                              {"--attr-post-ops=select:f32.per_tensor.abx:common", "select"},
                                              {"--attr-post-ops=mul_inplace:f32", "mul_inplace"},
                                              {"--attr-post-ops=mul:f32:3:grouped", "grouped"},
                                              {"--attr-post-ops=add:f32" + repeated("+add:f32", 8), "at most 8"},
                                              {"--attr-scales=dst:dynamic_fp", "dynamic_fp"},
                                              {"--attr-scales=dst:mx:e8m0:1x32", "mx"},
                                              {"--attr-scales=src1:common:2", "src1"},
                                              {"--attr-precomputed-reductions=src:per_tensor:s32:1x2", "reductions"},
                                              {"--attr-rounding-mode=dst:stochastic:7", "stochastic"},
                                              {"--attr-dropout=0.5", "dropout"},
                                              {"--encoding=csr+0.99::", "sparse"},
                                              {"--grouped=1:2:1+1", "grouped"},
                                              {"--cold-cache=wei+tlb:1G", "TLB"},
                                              {"--mode=L", "lists"},
                                              {"--mode=B", "bitwise"}})
        check_skips({{"--matmul " + option + " 2x2:2x2", reason}});
    check_skips({{"--reorder --oflag=s8s8_comp:1+zp_comp:1 2x2", "compensation"},
                 {"--reorder --cross-engine=cpu2gpu 2x2", "one engine"},
                 {"--reorder --attr-scales=wei:common:2 2x2", "for wei"},
                 {"--reorder 1x1x1x1x1x1x1x1x1", "at most 8"},
                 {"--eltwise --dir=BWD_D 2x2", "forward"},
                 {"--eltwise --alg=clip --alpha=1 2x2", "at most its beta"},
                 {"--lnorm --dir=BWD_DW 2x2", "forward"},
                 {"--lnorm --flags=GCH 2x2", "statistics"},
                 {"--softmax --attr-scales=src:common:2 2x2", "--attr-scales"}});
}

TEST_CASE("the problems of a driver that primlet lacks are skipped") {
    for (const std::string arguments :
         {"--bnorm --flags=GR --check-alg=alg_0 mb1ic2ih3eps1e-5_n\\\"a\\\"", "--brgemm --bs=2 --bia_dt=f32 2x3:3x4",
          "--concat --axis=1 --sdt=f32 --ddt=undef --stag=abx:abx:aBx16b 2x3:2x4:2x5",
          "--gated_mlp --activation=swish 2x3x4",
          "--graph --dt=0:f32+1:bf16 --in-shapes=0:2x3+1:3x4 --case=op/f32/add.json", "--ip --cfg=u8s8u8 mb2ic3oc4",
          "--lrn --alg=ACROSS ic3ih4ls5alpha0.001beta0.75k2", "--prelu --sdt=f32:f32 2x3:1x3",
          "--rnn --alg=LBR_GRU --direction=concat --l=2 l1t2mb3_sic4", "--sdpa --mask=buffer 1x2x3x4:1x2x4x3:1x2x3x4",
          "--shuffle --group=2 2x4", "--sum --scales=0.5:2 --attr-scales=msrc1:common:2 2x3",
          "--zeropad --tag=aBx8b 2x3"})
        check_skips({{arguments, "no driver " + arguments.substr(0, arguments.find(' '))}});
    CHECK(column(json_lines("--bnorm --mb=1,2 --match=keep ic1iw1nkeep ic1iw1ndrop --softmax 2x2"), "status") ==
          strings{"skipped", "skipped", "passed"});
}

TEST_CASE("a typo is an error even where the problem would be skipped") {
    for (const char* arguments : {"--convv ic1iw1",
                                  "--conv --stga=any ic1iw1",
                                  "--conv --dt=f33 ic1iw1",
                                  "--conv --alg=dirct ic1iw1",
                                  "--conv --dir=FWD ic1iw1",
                                  "--conv ix1iw1",
                                  "--conv ic1iw",
                                  "--conv conv",
                                  "--conv 2x2",
                                  "--pool oc1iw1",
                                  "--sum 2xx2",
                                  "--graph add.json",
                                  "--matmul --case=a.json",
                                  "--matmul -vv 2x2:2x2",
                                  "--matmul --dt=f4_e2m1:f33:f32 2x2:2x2",
                                  "--matmul --attr-post-ops=round+rleu 2x2:2x2",
                                  "--matmul --attr-post-ops=elu:one 2x2:2x2",
                                  "--matmul --attr-post-ops=add:f32:per_co 2x2:2x2",
                                  "--matmul --attr-scales=dst:mx+wie:per_oc 2x2:2x2",
                                  "--matmul --attr-scales=wei:per_oc:2 2x2:2x2",
                                  "--matmul --attr-dropout=2 2x2:2x2",
                                  "--matmul --encoding=crs:: 2x2:2x2",
                                  "--matmul --grouped=0:2 2x2:2x2",
                                  "--reorder --oflag=zp_cmop:1 2x2",
                                  "--reorder --stag=nchc 2x2",
                                  "--reorder --stag=aB16 2x2",
                                  "--reorder --stag=F32 2x2",
                                  "--eltwise --dir=BWD_D 2xx2",
                                  "--softmax --attr-post-ops=rleu 2x2"})
        check_usage_error(arguments, {"argument "});
}

TEST_SUITE_END();
} // namespace primlet::test
