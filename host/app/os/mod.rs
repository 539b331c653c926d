//! What the program takes from the operating system: variables, addresses, threads, memory and durable writes.

pub mod durable;
pub mod sized_cache;

pub use recap_sandbox::threads::{blocking, lower_thread_priority};

/// Reads an environment variable. An empty one counts as unset.
pub fn env(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Parses `text` as a URL, if it starts with `http://` or `https://`.
pub fn http_url(text: &str) -> Option<url::Url> {
    url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

pub fn is_same_origin(address: &str, url: &url::Url) -> bool {
    http_url(address).is_some_and(|address| address.origin() == url.origin())
}

pub fn is_loopback(url: &url::Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// Makes the allocator give large buffers back to the system as soon as they are freed.
///
/// After the first such buffer, glibc would take the next ones from its heaps and keep them, up to 64 MiB for each
/// thread. A server that gets large bodies then outgrows its memory limit.
#[allow(unsafe_code)]
pub fn return_large_buffers() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes no pointer, and only sets thresholds of the allocator, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 4 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 8 << 20);
    }
}

/// Returns what this machine's clock shows at `time`.
pub fn local_time(time: jiff::Timestamp) -> jiff::civil::DateTime {
    time.to_zoned_datetime(jiff::tz::TimeZone::system()).datetime()
}

pub fn local_minute(time: jiff::Timestamp) -> String {
    local_time(time).strftime("%F %R").to_string()
}
