package foresight;

import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.URI;
import java.security.KeyStore;
import java.security.cert.Certificate;
import java.security.cert.CertificateFactory;
import java.util.Locale;

/** Prints the options that give Java the proxies and certificates of the variables, which it does not read. */
public final class Network {
  private static final String PASSWORD = "changeit";

  /** The argument is where a trust store may be written. */
  public static void main(String[] args) throws Exception {
    for (String scheme : new String[] {"http", "https"}) {
      String address = System.getenv(scheme.toUpperCase(Locale.ROOT) + "_PROXY");
      if (address == null) continue;
      URI proxy = URI.create(address.contains("://") ? address : "http://" + address);
      System.out.printf("-D%s.proxyHost=%s ", scheme, proxy.getHost());
      System.out.printf("-D%s.proxyPort=%d ", scheme, proxy.getPort() < 0 ? 80 : proxy.getPort());
    }
    String bundle = System.getenv("SSL_CERT_FILE");
    if (bundle == null) return;
    KeyStore store = KeyStore.getInstance("JKS");
    store.load(null, null);
    try (InputStream input = new FileInputStream(bundle); OutputStream output = new FileOutputStream(args[0])) {
      for (Certificate certificate : CertificateFactory.getInstance("X.509").generateCertificates(input)) {
        store.setCertificateEntry("authority-" + store.size(), certificate);
      }
      store.store(output, PASSWORD.toCharArray());
    }
    System.out.printf("-Djavax.net.ssl.trustStore=%s -Djavax.net.ssl.trustStorePassword=%s", args[0], PASSWORD);
  }
}
