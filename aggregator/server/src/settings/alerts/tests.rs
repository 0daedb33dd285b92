use std::path::Path;

use gpuwatch_proto::AlertKind;

use super::*;
use crate::settings::Settings;

const MAIL: &str = "type = 'email'\nfrom = 'GPUs <gpus@example.org>'\nto = 'ana@example.org'";

fn parse(text: &str) -> Result<AlertSettings, String> {
    let settings = crate::settings::file::parse::<Settings>(text, Path::new("config.toml"));
    settings.map(|settings| settings.alerts).map_err(|error| error.to_string())
}

fn destination(lines: &str) -> Result<AlertDestination, String> {
    let settings = parse(&format!("[alerts.destinations.lab]\n{lines}"))?;
    Ok(settings.destination("lab").unwrap().clone())
}

#[test]
fn kinds_can_be_added_to_the_defaults_or_replace_them() {
    let kinds =
        |line| destination(&format!("type = 'slack'\nurl_env = 'A'\n{line}")).unwrap().filter.kinds;
    assert_eq!(kinds("kinds = 'xid'"), [AlertKind::Xid]);
    assert_eq!(
        kinds("kinds = ['default', 'run_finished']"),
        [kinds(""), vec![AlertKind::RunFinished]].concat()
    );
}

#[test]
fn a_mail_servers_port_and_its_tls_follow_from_each_other() {
    for (lines, expected) in [
        ("smtp = 'mail'", ("mail", 587, MailTls::Starttls)),
        ("smtp = 'mail:465'", ("mail", 465, MailTls::Implicit)),
        ("smtp = 'mail'\ntls = 'implicit'", ("mail", 465, MailTls::Implicit)),
        ("smtp = '[::1]'\ntls = 'none'", ("::1", 25, MailTls::None)),
    ] {
        let Service::Email(mail) = destination(&format!("{MAIL}\n{lines}")).unwrap().service else {
            panic!("{lines}")
        };
        assert_eq!((mail.host.as_str(), mail.port, mail.tls), expected);
    }
}

#[test]
fn a_mistake_is_named_with_its_line_and_no_secret_is_repeated() {
    let plain = format!("{MAIL}\nsmtp = 'a'\ntls = 'none'\nusername = 'a'\npassword_env = 'A'");
    for (lines, expected) in [
        ("url = 'https://a/hunter2'", "line 1: it needs a type"),
        ("type = 'discord'", "line 2: unknown variant `discord`, expected one of `webhook`"),
        ("type = 'slack'", "line 1: it needs one of url, url_file and url_env"),
        (
            "type = 'slack'\nurl_env = 'A'\nto = 'a@b.c'",
            "line 1: a destination of this type takes no",
        ),
        ("type = 'ntfy'\nurl_env = 'A'\nusername = 'a'", "line 1: a username goes with"),
        (
            "type = 'slack'\nurl_file = 'https://a/hunter2'",
            "line 1: url_file is the path of a file",
        ),
        ("kind = 'xid'", "line 2: unknown setting `kind`"),
        ("kinds = ['xid', 'failed']", r#"line 2: "failed" is not one of run_failed"#),
        ("kinds = []", "line 2: the list is empty"),
        ("hosts = ['gpu[2-1]']", r#"line 2: "gpu[2-1]" is not a rising range"#),
        ("to = 'a@b.c, d@e.f'", r#"line 2: "a@b.c, d@e.f" is not one address"#),
        ("smtp = 'mail:port'", "line 2: give a mail server"),
        ("smtp = 'me:hunter2@mail:587'", "line 2: give a mail server"),
        (MAIL, "line 1: an email destination needs smtp, from and to"),
        (&plain, "line 1: without TLS"),
        ("url = 'ntfy.sh/hunter2'", "line 2: give a whole URL"),
        ("url = 'https://me:hunter2@a/b'", "line 2: the URL cannot hold a login"),
        ("url = https://a/hunter2", "line 2: "),
        ("url_env = 'https://a/hunter2'", "line 2: give the name of an environment variable"),
        ("type = 'https://a/hunter2'", "line 2: expected one of `webhook`"),
        ("https://a/hunter2?b=c", "line 2: "),
        ("token = 'hunter2'", "line 2: unknown setting `token`"),
        ("[alerts.destinations]\nb = 'https://a/hunter2'", "line 3: expected a table such as"),
        ("[alerts]\nclear_after = 'soon'", r#"line 3: "soon" is not a duration"#),
    ] {
        let lines = lines.replace("[alerts", "#\n[alerts");
        let text = match lines.starts_with('#') {
            true => lines,
            false => format!("[alerts.destinations.lab]\n{lines}"),
        };
        let error = parse(&text).unwrap_err();
        assert!(error.starts_with(&format!("config.toml, {expected}")), "{error}");
        assert!(!error.contains("hunter"), "{error}");
    }
}
