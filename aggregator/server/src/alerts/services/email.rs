//! Email, by SMTP.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket},
    time::{Duration, SystemTime},
};

use anyhow::Result;
use gpuwatch_proto::{AlertMessage, AlertStatus};
use lettre::{
    Address, Message, SmtpTransport, Transport,
    address::Envelope,
    message::header::{ContentType, HeaderName, HeaderValue},
    transport::smtp::{
        SmtpTransportBuilder,
        authentication::Credentials,
        client::{Certificate, CertificateStore, Tls, TlsParameters},
        extension::ClientId,
    },
};

use super::{
    text::{Text, without_encoded_words},
    web::{DEADLINE, quotable},
};
use crate::{
    http::{self, DeliveryResult},
    names::own_name,
    settings::{AlertDestination, Mail, MailTls},
};

/// The replies that refuse a login, or ask for one. They may repeat it, in any encoding.
const LOGIN_REPLIES: [u16; 3] = [530, 534, 535];

pub struct Email {
    pub message: Message,
    transport: SmtpTransportBuilder,
    server: (String, u16),
    password: Option<String>,
    is_test: bool,
}

impl Email {
    pub fn new(
        message: &AlertMessage,
        text: &Text,
        mail: &Mail,
        to: &AlertDestination,
    ) -> Result<Self> {
        let tls = match mail.tls {
            MailTls::Starttls => Tls::Required(trust(mail, to)?),
            MailTls::Implicit => Tls::Wrapper(trust(mail, to)?),
            MailTls::None => Tls::None,
        };
        let mut transport = SmtpTransport::builder_dangerous(&mail.host)
            .port(mail.port)
            .tls(tls)
            .timeout(Some(DEADLINE));
        let mut password = None;
        if let Some(login) = &to.credentials {
            let secret = password.insert(login.secret.read("the password")?).clone();
            let user = login.user.clone().unwrap_or_default();
            transport = transport.credentials(Credentials::new(user, secret));
        }
        let is_test = message.status() == AlertStatus::Test;
        let message = compose(message, text, mail)?;
        Ok(Self { message, transport, server: (mail.host.clone(), mail.port), password, is_test })
    }

    /// It blocks.
    pub fn send(mut self) -> DeliveryResult {
        self.transport = self.transport.hello_name(hello_name(own_name(), &self.server));
        let everyone = self.message.envelope().to();
        let refusal = match self.send_to(everyone) {
            DeliveryResult::Rejected(why) if everyone.len() > 1 => why,
            answer => return answer,
        };
        // One mailbox that has been closed must not cost the others their alerts.
        let missed = everyone.chunks(1).filter(|one| self.send_to(one) != DeliveryResult::Taken);
        let missed = Vec::from_iter(missed.flatten().map(Address::to_string));
        let why = format!("it did not reach {}: {refusal}", missed.join(", "));
        match missed.len() {
            0 => DeliveryResult::Taken,
            count if count == everyone.len() => DeliveryResult::Rejected(refusal),
            _ if self.is_test => DeliveryResult::Rejected(why),
            _ => {
                tracing::warn!("an alert has been mailed, but {why}");
                DeliveryResult::Taken
            }
        }
    }

    fn send_to(&self, recipients: &[Address]) -> DeliveryResult {
        let sent = Envelope::new(self.message.envelope().from().cloned(), recipients.into()).map(
            |envelope| {
                self.transport.clone().build().send_raw(&envelope, &self.message.formatted())
            },
        );
        let error = match sent {
            Ok(Ok(_)) => return DeliveryResult::Taken,
            Ok(Err(error)) => error,
            Err(error) => return DeliveryResult::Rejected(error.to_string()),
        };
        let why = match error.status().map(u16::from) {
            Some(code) if LOGIN_REPLIES.contains(&code) => {
                format!("{code}: the server wants another login. Check username and the password")
            }
            _ => quotable(&error.to_string(), self.password.as_slice()),
        };
        if error.is_permanent() {
            DeliveryResult::Rejected(why)
        } else {
            DeliveryResult::failed(why)
        }
    }
}

/// `EHLO` takes a full domain name, or else the address that the server is reached from.
fn hello_name(name: String, server: &(String, u16)) -> ClientId {
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|char| char.is_ascii_alphanumeric() || char == '-')
    };
    if name.contains('.') && name.split('.').all(is_label) && name.parse::<IpAddr>().is_err() {
        return ClientId::Domain(name);
    }
    // To connect a UDP socket picks the route, and sends nothing.
    let own_address = server.to_socket_addrs().into_iter().flatten().find_map(|server| {
        let any: IpAddr = if server.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            Ipv6Addr::UNSPECIFIED.into()
        };
        let socket = UdpSocket::bind((any, 0)).ok()?;
        socket.connect(server).and_then(|()| socket.local_addr()).ok()
    });
    match own_address.map_or(Ipv4Addr::LOCALHOST.into(), |address| address.ip()) {
        IpAddr::V4(address) => ClientId::Ipv4(address),
        IpAddr::V6(address) => ClientId::Ipv6(address),
    }
}

fn compose(message: &AlertMessage, text: &Text, mail: &Mail) -> Result<Message> {
    // So that nobody's out-of-office reply answers it.
    let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
    let queued = Duration::try_from_secs_f64(message.time).unwrap_or_default();
    let builder = Message::builder()
        .from(mail.from.clone())
        .subject(format!("[gpuwatch] {}", without_encoded_words(&text.title)))
        .date(SystemTime::UNIX_EPOCH + queued)
        .message_id(Some(format!("<{}@{}>", message.id, mail.from.email.domain())))
        .raw_header(HeaderValue::new(automatic, "auto-generated".into()))
        .header(ContentType::TEXT_PLAIN);
    let builder = mail.to.iter().cloned().fold(builder, |builder, to| builder.to(to));
    Ok(builder.body(format!("{}\n\n{}\n", text.title, text.body()))?)
}

fn trust(mail: &Mail, to: &AlertDestination) -> Result<TlsParameters> {
    let mut tls =
        TlsParameters::builder(mail.host.clone()).certificate_store(CertificateStore::None);
    for authority in http::authorities(to.ca_file.as_deref())? {
        tls = tls.add_root_certificate(Certificate::from_der(authority.to_vec())?);
    }
    Ok(tls.build()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_greeting_has_a_full_name_or_an_address_literal() {
        for (name, expected) in [
            ("head.example.org", "head.example.org"),
            ("head", "[127.0.0.1]"),
            ("ana_s.laptop", "[127.0.0.1]"),
            ("10.0.0.7", "[127.0.0.1]"),
        ] {
            assert_eq!(hello_name(name.into(), &("127.0.0.1".into(), 25)).to_string(), expected);
        }
    }
}
