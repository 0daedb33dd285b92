use std::sync::Arc;

use gpuwatch_ingest::{Clock, Ingest, redact};
use proptest::prelude::*;

/// What `SECRET` stands for in the forms. They are built here, so that no scanner takes them for leaks.
fn generated_secrets() -> [String; 3] {
    [
        "3f9a1c07be".repeat(4),
        "wJalrXU7nFEMIK7MDENGbPx".into(),
        "8c1e04d2-77ab-4e0f-9d3c-5b6a".into(),
    ]
}

/// Each has a secret in place of `SECRET`, or of `PASSWORD` if even a typed word is one there.
const FORMS: &[&str] = &[
    // Command lines
    "run --api-key PASSWORD --lr 0.1",
    "--hf_token PASSWORD --wandb_key=PASSWORD a.api_key=PASSWORD",
    "--aws_secret_access_key PASSWORD",
    "--wandb.key PASSWORD +logger.wandb.key=PASSWORD",
    "--openai_key PASSWORD --comet_key=PASSWORD --db_pass PASSWORD",
    "--acme_key SECRET --key=SECRET",
    "--api_keys PASSWORD PASSWORD --lr 1",
    "--opts WANDB.API_KEY PASSWORD SOLVER.LR 0.1",
    "WANDB_API_KEY=PASSWORD HF_TOKEN=PASSWORD PGPassword=PASSWORD MYSQL_PWD=PASSWORD API_KEY_2=PASSWORD",
    "wandb login PASSWORD",
    "wandb login --relogin --host https://wandb.example SECRET && python train.py",
    "curl -s -u PASSWORD https://x.example",
    "sshpass -p PASSWORD ssh -p 22 gpu1",
    // URLs
    "https://x.example/d?key=PASSWORD&x=1",
    "https://x.example/d?sv=2022&sig=PASSWORD",
    "https://x.example/d?X-Amz-Signature=PASSWORD",
    "http://host:8888/?token=PASSWORD&x=1",
    "https://SECRET@git.example/a.git",
    "postgres://me:PASSWORD@db/x redis://:PASSWORD@db",
    "https://hooks.slack.com/services/T000/B000/PASSWORD",
    "https://open.feishu.cn/open-apis/bot/v2/hook/SECRET",
    "https://api.telegram.org/botSECRET/sendMessage",
    // Dumps of settings
    "{'hub_token': 'PASSWORD', 'seed': 1}",
    r#"{"password": PASSWORD, "apiKey":"PASSWORD"}"#,
    "Namespace(secret_key='PASSWORD', lr=1, api_key=SecretStr('PASSWORD'), token=b'PASSWORD')",
    "  wandb_api_key ................... PASSWORD",
    "wandb_api_key.......PASSWORD",
    "[rank0]: logger.wandb.key = PASSWORD",
    "| api_key | PASSWORD |",
    "│ hf_token   │ PASSWORD │",
    "api_key        PASSWORD",
    "api_key\tPASSWORD",
    "api_key,PASSWORD",
    "API key: PASSWORD env/acme_token=PASSWORD",
    "db_password：PASSWORD",
    "{'logger': {'wandb': {'key': 'PASSWORD', 'project': 'llm'}}}",
    "{'api_key': {'value': 'PASSWORD'}, 'lr': 0.1}",
    "{'api_keys': ['PASSWORD', 'PASSWORD'], 'name': 'run'}",
    "[('lr', 0.1), ('api_key', 'PASSWORD')]",
    "['python', 'a.py', '--hf_token', 'PASSWORD', '--seed', '1']",
    "['wandb', 'login', 'SECRET']",
    r#"{"message": "{\"api_key\": \"PASSWORD\", \"lr\": 1}"}"#,
    r#""{\\\"token\\\":\\\"PASSWORD\\\"}""#,
    r#"{"config": "lr: 1\napi_key: PASSWORD\nseed: 2"}"#,
    "os.environ['WANDB_API_KEY'] = 'PASSWORD'",
    "wandb.login(key='PASSWORD') or wandb.login('SECRET')",
    "Authorization: Bearer PASSWORD",
    "authorization: Basic SECRET",
    // Over several lines
    "wandb:\n  key: SECRET\n  project: llm\n",
    "api_key:\n  value: PASSWORD\nlr:\n  value: 0.1\n",
    "api_keys:\n- PASSWORD\n- PASSWORD\nseed: 1\n",
    "  \"secrets\": [\n    \"PASSWORD\"\n  ],\n  \"lr\": 1\n",
    "lr,seed,api_key\n0.1,1,SECRET\n0.2,2,SECRET\n",
    "| lr | api_key |\n|---|---|\n| 0.1 | SECRET |\n",
];

const READABLE: &[&str] = &[
    "pad_token='<pad>' eos_token=</s> tokens=5000000 max_tokens: 10 --max_new_tokens 128000",
    "--tokenizer meta-llama/Llama-3.1-8B tokenizer_name=gpt2 tokenizer: 3f9a1c07be3f9a1c07be",
    "ms/token: 31.5 loss_per_token=0.3 token=12ms num_tokens=123456789 tokens/s: 1200",
    "hub_token=None sort_key=name key: value --sort_key length cache_key=3f9a1c07be3f9a1c07be",
    "--text_key content --cond_stage_key caption key=layer4.0.conv2.weight monkey=3f9a1c07be3f",
    "Missing keys: ['lm_head.weight', 'model.layers.31.mlp.up_proj.bias']",
    "KeyError: 'input_ids' and unexpected key module.fc1.weight in state_dict",
    "--use-auth-token --lr 1 --use_auth_token True --no-password x",
    "pass@1: 0.41 pass=3 forward_pass: 12.5ms first pass done, bypass=3f9a1c07be3f",
    "Token indices sequence length is longer than the maximum. The password is required",
    "Set WANDB_API_KEY to your key, or run `wandb login` to log in. Use `wandb login --relogin` to force",
    "hf_hub_enable_fast_transfer_for_downloads task-specific-heads-are-frozen",
    "ssh://git@example.org:22/repo https://example.org:8443/users/@ana file:///a:b@c",
    "https://wandb.ai/ana/llm/runs/3f9a1c07 https://github.com/pre-commit/pre-commit-hooks/issues",
    "PWD=/home/ana/run1 commit 3f9a1c07be3f9a1c07be3f9a1c07be3f9a1c07be",
    "sha256: 3f9a1c07be3f9a1c07be3f9a1c07be3f9a1c07be3f9a1c07be3f9a1c07be3f9a",
    "    if not api_key:\n        raise ValueError(missing)\n",
    "step,loss,tokens,token_acc\n1,0.5,1234567890,0.25\n",
    "python -u train.py && docker run -u 1000:1000 -p 80:80 image",
    "\x1b[32mloss\x1b[0m=0.5\r",
];

fn words(line: &str) -> Vec<String> {
    line.split(' ').map(Into::into).collect()
}

#[test]
fn each_form_of_secret_is_masked_and_nothing_else() {
    for form in FORMS {
        let masked = form.replace("SECRET", "***").replace("PASSWORD", "***");
        for secret in generated_secrets() {
            for password in [&secret, "hunter2"] {
                let text = form.replace("PASSWORD", password).replace("SECRET", &secret);
                assert_eq!(redact::text(&text), masked);
                assert_eq!(redact::text(&masked), masked);
                let command = redact::command_line(&words(&text));
                assert!(!command.contains(password) && !command.contains(&secret), "{command}");
            }
        }
    }
}

#[test]
fn a_parsers_saved_state_holds_no_secret() {
    let secret = "3f9a1c07be3f9a1c07be";
    for text in [
        "Traceback (most recent call last):\nValueError: bad api_key=SECRET\n",
        "config: {\n  'api_key': 'SECRET',\n",
        "| api_key | xSECRET |\n",
    ] {
        let mut ingest = Ingest::new(Arc::default());
        let clock = Clock { now: 0.0, utc_offset: 0 };
        ingest.feed(text.replace("SECRET", secret).as_bytes(), clock, &mut |_| {});
        let state = String::from_utf8_lossy(&ingest.checkpoint().state).into_owned();
        assert!(state.contains("api_key") && !state.contains(secret), "{state:?}");
    }
}

#[test]
fn what_only_sounds_secret_stays_readable() {
    for text in READABLE {
        assert_eq!(redact::text(text), *text);
        assert_eq!(redact::command_line(&words(text)), *text);
    }
}

#[test]
fn a_value_is_masked_to_its_end() {
    let token = format!("hf_{}", "aB3".repeat(12));
    for (text, masked) in [
        ("postgres://me:p@ss@db/x", "postgres://me:***@db/x"),
        ("s3://AKIDEXAMPLE:abc/def+g@bucket/x", "s3://AKIDEXAMPLE:***@bucket/x"),
        (r#"{"password": "a \"b\" c", "n": 1}"#, r#"{"password": "***", "n": 1}"#),
        (&format!("logged in with {token}."), "logged in with ***."),
        (&format!(r"in:\n{token}"), r"in:\n***"),
    ] {
        assert_eq!(redact::text(text), masked);
    }
    let argv =
        ["train", "--password", "two words", "--token=a b", "-c", "X_SECRET=1 go", "-n", "8"];
    let masked = "train --password *** --token=*** -c X_SECRET=*** -n 8";
    assert_eq!(redact::command_line(&argv.map(String::from)), masked);
}

#[test]
fn terminal_codes_hide_no_secret() {
    let token = format!("hf_{}", "aB3".repeat(12));
    for (text, masked) in [
        ("\x1b[33mapi_key\x1b[0m=\x1b[32m'hunter2'\x1b[0m\n", "api_key='***'\n"),
        (r#"{"log": "\u001b[33mapi_key\u001b[0m=hunter2"}"#, r#"{"log": "api_key=***"}"#),
        (&format!("\x1b[1m{token}\x1b[0m"), "***"),
        ("\x1b]8;;http://h/?token=hunter2\x1b\\open", "\x1b]8;;http://h/?token=***"),
    ] {
        assert_eq!(redact::text(text), masked);
    }
}

#[test]
fn a_private_key_is_masked_wherever_reading_starts() {
    let [begin, end] = ["BEGIN", "END"].map(|word| format!("-----{word} RSA PRIVATE KEY-----"));
    let full = "MIIEvQ1BAD9Nkq+G/w0B".repeat(4)[..64].to_owned();
    let lines = [&begin, &full, &full, "q7Zk0A==", &end, "done"];
    let masked = [&begin, "***", "***", "***", &end, "done"];
    for start in 0..lines.len() {
        for (prefix, line_end) in [("", "\n"), ("[rank0]: ", "\r\n")] {
            let text = |lines: &[&str]| {
                String::from_iter(lines[start..].iter().flat_map(|line| [prefix, line, line_end]))
            };
            assert_eq!(redact::text(&text(&lines)), text(&masked));
        }
    }
    let in_json = format!(r#"{{"pem": "{begin}\n{full}\n{end}\n"}}"#);
    assert_eq!(redact::text(&in_json), format!(r#"{{"pem": "{begin}***{end}\n"}}"#));
}

#[test]
fn a_number_is_a_secret_by_the_same_rule() {
    for name in ["db_password", "api_key", "wandb/key", "hf_token", "db_pass", "token", "secret"] {
        assert!(redact::is_secret_number(name, 12_345_678.0), "{name}");
    }
    for name in ["max_tokens", "tokens", "train/tokens", "loss", "ms/token", "pass", "sort_key"] {
        assert!(!redact::is_secret_number(name, 12_345_678.0), "{name}");
    }
    assert!(!redact::is_secret_number("token", 0.123_456_789));
}

#[test]
fn a_long_line_of_names_is_not_read_again_for_each() {
    for piece in ["key=", "key,", "wandb.login="] {
        let masked = redact::text(&piece.repeat(200_000));
        assert!(masked.len() < 2000 && masked.ends_with("***"), "{piece}");
    }
}

const PIECES: &str = r#"(token|api_keys?|key|://|Bearer|password|wandb login|curl -u|--|\.\.|-----BEGIN PRIVATE KEY-----|3f9a1c07be3f|[=:@'" ,|│\\\[\]{}()\n\x1b]|\PC){0,14}"#;

proptest! {
    #![proptest_config(crate::seeded(5000))]

    #[test]
    fn no_earlier_line_unmasks_a_secret(before in PIECES) {
        let masked = redact::text(&format!("{before}\napi_key=hunter2"));
        prop_assert!(!masked.contains("hunter2"), "{}", masked);
    }

    #[test]
    fn lines_stay_lines(text in PIECES) {
        prop_assert_eq!(redact::text(&text).matches('\n').count(), text.matches('\n').count());
        redact::command_line(&words(&text));
    }
}
