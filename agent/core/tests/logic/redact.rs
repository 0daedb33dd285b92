use gpuwatch_core::redact;
use proptest::prelude::*;

#[test]
fn secrets_in_text_are_masked() {
    // Built here, so that no scanner takes this file for a leak.
    let token = format!("hf_{}", "aB3".repeat(12));
    for (text, masked) in [
        ("run --api-key abc123 --lr 0.1", "run --api-key *** --lr 0.1"),
        ("WANDB_API_KEY=abc123 HF_TOKEN=xyz", "WANDB_API_KEY=*** HF_TOKEN=***"),
        ("{'hub_token': 'a b', 'seed': 1}", "{'hub_token': '***', 'seed': 1}"),
        (r#"{"password": 1234, "apiKey":"k"}"#, r#"{"password": ***, "apiKey":"***"}"#),
        ("Namespace(secret_key='s3', lr=1)", "Namespace(secret_key='***', lr=1)"),
        ("Authorization: Bearer abcdefgh.ijk", "Authorization: Bearer ***"),
        ("postgres://me:p@ss@db/x", "postgres://me:***@db/x"),
        ("http://host:8888/?token=0a1b2c3d4e5f6a7b&x=1", "http://host:8888/?token=***&x=1"),
        (&format!("logged in with {token}."), "logged in with ***."),
    ] {
        assert_eq!(redact::text(text), masked);
    }
}

#[test]
fn what_only_sounds_secret_is_left_alone() {
    for text in [
        "pad_token='<pad>' eos_token=</s> tokens=5000 max_tokens: 10",
        "ms/token: 31.5 loss_per_token=0.3 token=12ms",
        "hub_token=None sort_key=name key: value",
        "--use-auth-token --lr 1",
        "hf_hub_enable_fast_transfer_for_downloads task-specific-heads-are-frozen",
        "ssh://git@example.org:22/repo",
    ] {
        assert_eq!(redact::text(text), text);
    }
}

#[test]
fn a_secret_argument_is_masked_whole() {
    let argv = [
        "train",
        "--password",
        "two words",
        "--token=a b",
        "sh",
        "-c",
        "X_SECRET=1 go",
        "--bs",
        "8",
    ];
    let masked = "train --password *** --token=*** sh -c X_SECRET=*** --bs 8";
    assert_eq!(redact::command_line(&argv.map(String::from)), masked);
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn no_earlier_line_unmasks_a_secret(before in r#"(token|://|Bearer|password|--|[=:@'" ]|\PC){0,12}"#) {
        let masked = redact::text(&format!("{before}\napi_key=hunter2"));
        prop_assert!(!masked.contains("hunter2"), "{}", masked);
    }
}
