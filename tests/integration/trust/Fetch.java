import java.net.URI;

/** Prints the pages at some URLs, with Java's default trust. */
public class Fetch {
    public static void main(String[] urls) throws Exception {
        for (String url : urls)
            URI.create(url).toURL().openStream().transferTo(System.out);
    }
}
